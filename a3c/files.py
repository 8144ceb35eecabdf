"""Files that a crash or a full disk leaves whole, and users' text made safe to write or print."""

import contextlib
import errno
import io
import os
import re
import secrets
import shlex
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from a3c.errors import ConfigError, Error

PARTIAL = ".partial"
_LONGEST_NAME, _LONGEST_PATH = 255, 1000
_HELD_SECONDS = 2.0


class DiskFull(Error):
    pass


def user_path(name: str | os.PathLike[str]) -> Path:
    """A path that the user gave, refused if no system could have it."""
    text = os.path.expanduser(name)
    if (
        "\0" in text
        or len(text) > _LONGEST_PATH
        or any(len(os.fsencode(part)) > _LONGEST_NAME for part in Path(text).parts)
    ):
        raise ConfigError(
            f"{text!r:.60}... is no possible path: a name has at most {_LONGEST_NAME} bytes and no NUL, and a path at "
            f"most {_LONGEST_PATH:,} characters. Shorten it."
        )
    return Path(text)


def read_text(path: Path, remedy: str) -> str:
    """In whatever encoding it was saved, with line feeds."""
    import chardet

    try:
        content = path.read_bytes()
        era = chardet.EncodingEra.MODERN_WEB
        encoding = chardet.detect(content, encoding_era=era, max_bytes=len(content) + 1)["encoding"]
        if encoding is None:
            raise ConfigError(f"{path} is no text file: it is binary, or a crash has left NUL bytes in it. {remedy}")
        return io.TextIOWrapper(io.BytesIO(content), encoding, "replace").read()
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}. {remedy}") from None


def output_path(name: str | os.PathLike[str], kind: str, suffixes: tuple[str, ...]) -> Path:
    """A file that the user asked for, checked before the work that fills it."""
    path = user_path(name)
    if path.suffix.lower() not in suffixes:
        raise ConfigError(f"{path} is no {kind}'s name. End it in {' or '.join(suffixes)}.")
    if path.is_dir():
        raise ConfigError(f"{path} is a folder. Give the name of a file.")
    for parent in path.absolute().parents:
        if parent.exists():
            if not parent.is_dir() or not os.access(parent, os.W_OK):
                raise ConfigError(f"{path} cannot be written: {parent} is no writable folder. Choose another place.")
            break
    return path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole and on the disk."""
    partial = path.with_name(f".{path.name[:40]}.{secrets.token_hex(4)}{PARTIAL}")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            _replace(partial, path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _replace(new: Path, old: Path) -> None:
    """On Windows, a reader or a virus scanner that holds either file makes this fail for a moment."""
    deadline = time.monotonic() + _HELD_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            return os.replace(new, old)
        time.sleep(0.05)
    os.replace(new, old)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns the system's refusal to write into an error that says what to do."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFull(
                f"the disk is full: {path} could not be written. The last checkpoint is whole; "
                "free some space, then resume the run."
            ) from None
        remedy = "Raise the limit (ulimit -f)." if error.errno == errno.EFBIG else "Choose a writable place."
        raise Error(f"{path} could not be written: {error.strerror or error}. {remedy}") from None


_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Control characters, but for tabs and line feeds, are spelled out, so a terminal does not obey them."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    """As `printable`, with tabs and line feeds spelled out too."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def cell(text: str) -> str:
    """One line, with an apostrophe in front if a spreadsheet would take it for a formula."""
    line = one_line(text)
    return "'" + line if line.lstrip().startswith(("=", "+", "-", "@")) else line


def uncell(text: str) -> str:
    """Without the apostrophe that `cell` put in front."""
    return text[1:] if text.startswith("'") and cell(text[1:]) == text else text


def shell_word(path: Path) -> str:
    """As it must be typed. cmd and PowerShell both take double quotes, which no name on Windows holds."""
    if sys.platform == "win32":
        return f'"{path}"' if re.search(r"[^\w:\\/.-]", str(path)) else str(path)
    return shlex.quote(str(path))


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
