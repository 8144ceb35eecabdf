"""Files that a crash or a full disk leaves whole, and users' text made safe to write or print."""

import codecs
import contextlib
import errno
import os
import re
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from a3c.errors import ConfigError, Error

PARTIAL = ".partial"


def read_text(path: Path, remedy: str) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}. {remedy}") from None
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    if b"\0" in data[:2]:
        return data.decode("utf-16-le" if data[0] else "utf-16-be", "replace")
    try:
        return data.decode("utf-8-sig").rstrip("\0\x1a")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def output_path(name: str | os.PathLike[str], kind: str, suffixes: tuple[str, ...]) -> Path:
    """A file that the user asked for, checked before the work that fills it."""
    path = Path(name).expanduser()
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
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL}")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns the system's refusal to write into an error that says what to do."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise Error(
                f"the disk is full: {path} could not be written. The last checkpoint is whole; "
                "free some space, then resume the run."
            ) from None
        raise Error(f"{path} could not be written: {error.strerror or error}. Choose a writable place.") from None


_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Control characters, but for tabs and line feeds, are spelled out, so a terminal does not obey them."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def cell(text: str) -> str:
    """One line, with an apostrophe in front if a spreadsheet would take it for a formula."""
    line = printable(text).replace("\n", "\\n").replace("\t", "\\t")
    return "'" + line if line.lstrip().startswith(("=", "+", "-", "@")) else line


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
