"""Reading a log back, also after a spreadsheet or pandas has saved it."""

import codecs
import csv
import io
import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from a3c.errors import ConfigError

_SEPARATORS = (",", ";", "\t", "|")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ",."}
_SPACING = str.maketrans({"\u2212": "-", **dict.fromkeys(" \u00a0\u202f\u2009_'\u2019")})
_COUNTS = ("step", "length", "worker", "episodes", "capped")


@dataclass
class Table:
    """Columns of text, by their names in lower case."""

    path: Path
    titles: dict[str, str]
    cells: dict[str, list[str]]
    lines: list[int]  # of each row, in the file
    separator: str

    def numbers(self, name: str, required: bool = True) -> NDArray[np.float64]:
        """Unless `required`, a cell that holds no number gives NaN."""
        cells = self.cells[name]
        try:
            values = np.array(cells, np.float64)
            plain = np.isfinite(values).all() and (name not in _COUNTS or (values == np.rint(values)).all())
        except ValueError:
            plain = False
        # In a file that is not comma-separated, 1.200 may be twelve hundred.
        if plain and (self.separator == "," or not any(map(_GROUPED["."].fullmatch, cells))):
            return values
        decimal = self._decimal_mark()
        values = np.array([_parse(text, decimal, name in _COUNTS) for text in cells])
        if required:
            for row in np.flatnonzero(~np.isfinite(values)):
                text = cells[row].strip()
                unclear = any(pattern.fullmatch(text) for pattern in _GROUPED.values())
                cause = "may be a fraction or thousands" if unclear else "is not a number" if text else "is empty"
                raise ConfigError(
                    f"{self.path}, line {self.lines[row]}: {name} {text!r} {cause}. "
                    "Write a plain number, without thousands separators, or delete the row."
                )
        return values

    def _decimal_mark(self) -> str | None:
        """The mark that some number in the file can only be using as its decimal one."""
        marks = set()
        for name in ("seconds", "return", "mean_return"):
            for text in self.cells.get(name, ()):
                text = text.translate(_SPACING)
                last = max(",.", key=text.rfind)
                if last in text and not _GROUPED[last].fullmatch(text):
                    marks.add(last)
        return marks.pop() if len(marks) == 1 else None


def read_table(path: Path, required: tuple[str, ...]) -> Table:
    """The rows under the first line that names all the `required` columns."""
    text = _decode(path)
    stream = io.StringIO(text, newline=None)
    for header_line, line in enumerate(stream, 1):  # noqa: B007
        if header := _header(line, required):
            break
    else:
        raise ConfigError(
            f"{path} has no header row with the columns {' and '.join(required)}. Give a run's episodes.csv."
        )
    separator, titles = header
    names = [title.lower() for title in titles]
    for name in required:
        if names.count(name) > 1:
            raise ConfigError(f"{path}, line {header_line}: there are two {name} columns. Remove one.")
    width = max(index for index, name in enumerate(names) if name) + 1
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    rows, lines = [], []
    try:
        for row in reader:
            if "".join(row).strip() and not row[0].startswith("#") and row[:width] != titles[:width]:
                rows.append(row)
                lines.append(header_line + reader.line_num)
    except csv.Error as error:
        raise ConfigError(f"{path}, line {header_line + reader.line_num}: {error}. Look for an open quote.") from None
    if rows and not text.endswith(("\n", "\r")) and (len(rows[-1]) < width or text.endswith(separator)):
        del rows[-1], lines[-1]  # half written
    for row, number in zip(rows, lines, strict=True):
        if len(row) != width:
            if "".join(row[width:]).strip():
                raise ConfigError(
                    f"{path}, line {number}: {len(row)} values under {width} columns. If numbers have decimal "
                    "commas, separate the columns with semicolons."
                )
            row[:] = (row + [""] * width)[:width]
    cells = {name: [row[index] for row in rows] for index, name in enumerate(names[:width]) if name}
    return Table(path, dict(zip(names, titles, strict=True)), cells, lines, separator)


def _header(line: str, required: tuple[str, ...]) -> tuple[str, list[str]] | None:
    if required[0] in line.lower():
        for separator in _SEPARATORS:
            row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            titles = [title.strip() for title in row]
            if {title.lower() for title in titles} >= set(required):
                return separator, titles
    return None


def _decode(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}. Give a run folder or a CSV file.") from None
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    if b"\0" in data[:2]:
        return data.decode("utf-16-le" if data[0] else "utf-16-be", "replace")
    try:
        return data.decode("utf-8-sig").rstrip("\0\x1a")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def _parse(text: str, decimal: str | None, is_count: bool) -> float:
    """NaN if `text` is no number, or could be either of two."""
    text = text.translate(_SPACING)
    last = max(",.", key=text.rfind)
    if _GROUPED[last].fullmatch(text) and last != decimal:
        if decimal is None and not is_count and text.count(last) == 1:
            return math.nan
        text = text.replace(last, "")
    elif last in text:
        whole, _, fraction = text.rpartition(last)
        other = ",."[last == ","]
        text = (whole.replace(other, "") if _GROUPED[other].fullmatch(whole) else whole) + "." + fraction
    try:
        value = float(text)
    except ValueError:
        return math.nan
    return math.nan if is_count and not value.is_integer() else value
