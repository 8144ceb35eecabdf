"""Reading a log back, also after a spreadsheet or pandas has saved it."""

import csv
import io
import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from a3c.errors import ConfigError
from a3c.storage.files import read_text

_SEPARATORS = (",", ";", "\t", "|")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ",."}
_SPACING = str.maketrans({"\u2212": "-", **dict.fromkeys(" \u00a0\u202f\u2009_'\u2019")})
_COMMENT = re.compile(r"#(?![A-Z/0#]+[!?]?$)")  # but not a spreadsheet's #DIV/0!, #N/A or ####
_LONGEST_HEADER = 100_000
_COUNTS = ("step", "length", "worker", "episodes", "capped", "updates", "l")


@dataclass
class Table:
    """Columns of text, by their names in lower case."""

    path: Path
    titles: dict[str, str]
    cells: dict[str, list[str]]
    lines: list[int]  # of each row, in the file
    separator: str
    preamble: str  # the text above the header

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
        for name in ("seconds", "return", "mean_return", "r", "t"):
            for text in self.cells.get(name, ()):
                text = text.translate(_SPACING)
                last = max(",.", key=text.rfind)
                if last in text and not _GROUPED[last].fullmatch(text):
                    marks.add(last)
        return marks.pop() if len(marks) == 1 else None


def read_table(path: Path, *layouts: tuple[str, ...]) -> Table:
    """The rows under the first line that names all the columns of one of the `layouts`."""
    text, preamble = read_text(path, "Give a run folder or a CSV file."), []
    stream = io.StringIO(text, newline=None)
    for header_line, line in enumerate(stream, 1):  # noqa: B007
        if header := _header(line, layouts):
            break
        preamble.append(line)
    else:
        raise ConfigError(
            f"{path} has no header row with the columns {' and '.join(layouts[0])}. Give a run's episodes.csv."
        )
    separator, titles, required = header
    names = [title.lower() for title in titles]
    for name in required:
        if names.count(name) > 1:
            raise ConfigError(f"{path}, line {header_line}: there are two {name} columns. Remove one.")
    width = max(index for index, name in enumerate(names) if name) + 1
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    # One flat list: a million small ones would keep the garbage collector busy for seconds.
    flat: list[str] = []
    lines: list[int] = []
    titles, short = titles[:width], False
    try:
        for row in reader:
            short = False
            if not "".join(row).strip() or _COMMENT.match(row[0]) or row[:width] == titles:
                continue
            lines.append(header_line + reader.line_num)
            if len(row) != width:
                if "".join(row[width:]).strip():
                    raise ConfigError(
                        f"{path}, line {lines[-1]}: {len(row)} values under {width} columns. If numbers have decimal "
                        "commas, separate the columns with semicolons."
                    )
                short, row = len(row) < width, (row + [""] * width)[:width]
            flat += row
    except csv.Error as error:
        raise ConfigError(f"{path}, line {header_line + reader.line_num}: {error}. Look for an open quote.") from None
    on_last_line = bool(lines) and lines[-1] == header_line + reader.line_num and not text.endswith(("\n", "\r"))
    if on_last_line and (short or text.endswith(separator)):
        del flat[-width:], lines[-1]  # half written
    cells = {name: flat[index::width] for index, name in enumerate(names[:width]) if name}
    return Table(path, dict(zip(names, titles, strict=False)), cells, lines, separator, "".join(preamble))


def _header(line: str, layouts: tuple[tuple[str, ...], ...]) -> tuple[str, list[str], tuple[str, ...]] | None:
    for required in layouts:
        for separator in _SEPARATORS if required[0] in line.lower() and len(line) < _LONGEST_HEADER else ():
            row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            titles = [title.strip() for title in row]
            if {title.lower() for title in titles} >= set(required):
                return separator, titles, required
    return None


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
