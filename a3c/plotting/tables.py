"""Reading a log back, also after a spreadsheet or pandas has saved it."""

import csv
import functools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from a3c.errors import ConfigError
from a3c.files import reading, uncell

_SEPARATORS = (",", ";", "\t", "|")
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ",."}
_SPACING = str.maketrans({"\u2212": "-", **dict.fromkeys(" \u00a0\u202f\u2009_'\u2019")})
_COMMENT = re.compile(r"#(?![A-Z/0#]+[!?]?$)")  # but not a spreadsheet's #DIV/0!, #N/A or ####
_LONGEST_HEADER = 100_000
_COUNTS = ("step", "length", "worker", "episodes", "capped", "updates", "l", "time/total_timesteps")
_FRACTIONS = ("seconds", "return", "mean_return", "r", "t", "value", "wall time", "rollout/ep_rew_mean")


_CHUNK_ROWS = 20_000


@dataclass
class _Text:
    """Some of a column's cells, as one string, which takes a tenth of the memory of as many."""

    joined: str
    lines: NDArray[np.int32]  # of each, in the file

    @property
    def cells(self) -> list[str]:
        return self.joined.split("\0")


@dataclass
class Table:
    """Columns by their names in lower case. A long one is kept in chunks, of numbers where those are plain."""

    path: Path
    titles: dict[str, str]
    separator: str
    preamble: str  # the text above the header
    columns: dict[str, list[_Text | NDArray[np.float64]]]
    rows: int = 0

    def numbers(self, name: str, required: bool = True, gaps: bool = False) -> NDArray[np.float64]:
        """NaN stands for a cell with no number, unless one is `required`; with `gaps`, always for an empty one."""
        chunks = self.columns[name]
        parsed = [self._parsed(name, chunk, required, gaps) if isinstance(chunk, _Text) else chunk for chunk in chunks]
        values = np.concatenate(parsed or [np.empty(0)])
        ends = np.cumsum([len(each) for each in parsed])
        for index, chunk in enumerate(chunks):  # as views, so that a long column is not held twice
            chunks[index] = chunk if isinstance(chunk, _Text) else values[ends[index] - len(chunk) : ends[index]]
        return values

    def add(self, flat: list[str], lines: list[int], names: list[str]) -> None:
        """The first chunk stays text, which may be what settles the decimal mark of a later one."""
        numbered = np.array(lines, np.int32)
        for index, name in enumerate(names):
            if name in self.columns and lines:
                cells = flat[index :: len(names)]
                values = self._plain(name, cells) if self.rows else None
                joined = "\0".join(cell.replace("\0", "\ufffd") for cell in cells) if values is None else ""
                self.columns[name].append(_Text(joined, numbered) if values is None else values)
        self.rows += len(lines)

    def _plain(self, name: str, cells: list[str]) -> NDArray[np.float64] | None:
        try:
            values = np.array(cells, np.float64)
        except ValueError:
            return None
        plain = np.isfinite(values).all() and (name not in _COUNTS or (values == np.rint(values)).all())
        # In a file that is not comma-separated, 1.200 may be twelve hundred.
        return values if plain and (self.separator == "," or not any(map(_GROUPED["."].fullmatch, cells))) else None

    def _parsed(self, name: str, chunk: _Text, required: bool, gaps: bool) -> NDArray[np.float64]:
        cells = chunk.cells
        if (values := self._plain(name, cells)) is not None:
            return values
        values = np.array([_parse(text, self._decimal_mark, name in _COUNTS) if text else np.nan for text in cells])
        for row in np.flatnonzero(~np.isfinite(values)) if required else ():
            if (text := cells[row].strip()) or not gaps:
                unclear = any(pattern.fullmatch(text) for pattern in _GROUPED.values())
                cause = "may be a fraction or thousands" if unclear else "is not a number" if text else "is empty"
                raise ConfigError(
                    f"{self.path}, line {chunk.lines[row]}: {name} {text!r} {cause}. "
                    "Write a plain number, without thousands separators, or delete the row."
                )
        return values

    @functools.cached_property
    def _decimal_mark(self) -> str | None:
        """The mark that some number in the file can only be using as its decimal one."""
        marks = set()
        for chunk in (chunk for name in _FRACTIONS for chunk in self.columns.get(name, ()) if isinstance(chunk, _Text)):
            for text in chunk.cells:
                text = text.translate(_SPACING)
                last = max(",.", key=text.rfind)
                if last in text and not _GROUPED[last].fullmatch(text):
                    marks.add(last)
        return marks.pop() if len(marks) == 1 else None


def read_table(path: Path, *layouts: tuple[str, ...], unwanted: tuple[str, ...] = ()) -> Table:
    """The rows under the first line that names all the columns of one of the `layouts`.

    Of the `unwanted` columns, only the first chunk is kept.
    """
    with reading(path, "Give a run folder or a CSV file.") as stream:
        preamble = []
        for header_line, line in enumerate(stream, 1):
            if header := _header(line, layouts):
                break
            preamble += [line] * (header_line < 100)
        else:
            raise ConfigError(
                f"{path} has no header row with the columns {' and '.join(layouts[0])}. Give a run's episodes.csv."
            )
        separator, titles, required = header
        names = [uncell(title).lower() for title in titles]
        for name in required:
            if names.count(name) > 1:
                raise ConfigError(f"{path}, line {header_line}: there are two {name} columns. Remove one.")
        width = max(index for index, name in enumerate(names) if name) + 1
        # Of two columns with one name, the last counts.
        names = [name if name not in names[index + 1 :] else "" for index, name in enumerate(names[:width])]
        shown = dict(zip(names, map(uncell, titles), strict=False))
        table = Table(path, shown, separator, "".join(preamble), {name: [] for name in names if name})
        for flat, lines in _chunks(stream, path, separator, titles[:width], header_line):
            table.add(flat, lines, names)
            names = ["" if name in unwanted else name for name in names]
    return table


def _chunks(
    stream: Iterator[str], path: Path, separator: str, titles: list[str], header_line: int
) -> Iterator[tuple[list[str], list[int]]]:
    """Cells in one flat list, which spares the garbage collector, and the line of each row."""
    last_line, width = "\n", len(titles)
    reader = csv.reader((last_line := line for line in stream if line), delimiter=separator, skipinitialspace=True)
    flat: list[str] = []
    lines: list[int] = []
    try:
        for row in reader:
            if not "".join(row).strip() or _COMMENT.match(row[0]) or row[:width] == titles:
                continue
            if last_line[-1] != "\n" and (len(row) < width or last_line.endswith(separator)):
                break  # half written
            lines.append(header_line + reader.line_num)
            if len(row) != width:
                if "".join(row[width:]).strip():
                    raise ConfigError(
                        f"{path}, line {lines[-1]}: {len(row)} values under {width} columns. If numbers have decimal "
                        "commas, separate the columns with semicolons."
                    )
                row = (row + [""] * width)[:width]
            flat += row
            if len(lines) == _CHUNK_ROWS:
                yield flat, lines
                flat, lines = [], []
    except csv.Error as error:
        raise ConfigError(f"{path}, line {header_line + reader.line_num}: {error}. Look for an open quote.") from None
    yield flat, lines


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
