"""Reading a log back, also after a spreadsheet has saved it: where its header is, and what its numbers mean."""

import csv
import functools
import io
import math
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from a3c.errors import ConfigError
from a3c.files import read_text, uncell

_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ",."}
_SPACING = str.maketrans({"\u2212": "-", **dict.fromkeys(" \u00a0\u202f\u2009_'\u2019")})
_COMMENT = r"^#(?![A-Z/0#]+[!?]?\b)(?!#)"  # but not a spreadsheet's #DIV/0!, #N/A or ####
_COUNTS = ("step", "length", "worker", "episodes", "capped", "updates", "l", "time/total_timesteps")
_DECIMAL_COMMAS = "If numbers have decimal commas, separate the columns with semicolons; or look for an open quote."


class Table:
    """The rows under the first line that names all the columns of one of the `layouts`. Names are in lower case."""

    def __init__(self, path: Path, *layouts: tuple[str, ...]) -> None:
        self.path, text = path, read_text(path, "Give a run folder or a CSV file.")
        start, self._separator, titles = self._header(text, layouts)
        self.preamble, self._width = text[:start], len(titles)
        self.titles = {uncell(title).lower(): uncell(title) for title in titles if title}
        self.columns = {uncell(title).lower(): place for place, title in enumerate(titles) if title}
        header, _, body = text[start:].partition("\n")
        whole, _, last = body.rpartition("\n")
        if last.count(self._separator) < max(self.columns.values()) or last.endswith(self._separator):
            body = whole  # its last line is half written
        # Comments and repeats of the header become empty lines, so that the others keep their numbers.
        self._body = re.sub(rf"(?m){_COMMENT}.*|^{re.escape(header)}$", "", body).encode()
        self._frame = self._read(None if self._separator == "," else str).dropna(how="all")  # else 1.200 may be 1200
        for row in self._frame[self._width].dropna().index[:1]:
            raise ConfigError(f"{self._place(row)}: more values than its {self._width} columns. {_DECIMAL_COMMAS}")
        self.rows = len(self._frame)

    def numbers(self, name: str, required: bool = True, gaps: bool = False) -> NDArray[np.float64]:
        """NaN stands for a cell with no number, unless one is `required`; with `gaps`, always for an empty one."""
        if (column := self._frame[self.columns[name]]).dtype.kind in "if":
            values = column.to_numpy(np.float64)
            if np.isfinite(values).all() and (name not in _COUNTS or (values == np.rint(values)).all()):
                return values
        cells = self._text[self.columns[name]].tolist()
        values = np.array([_parse(text, self._decimal_mark, name in _COUNTS) for text in cells])
        for row in np.flatnonzero(~np.isfinite(values)) if required else ():
            if (text := cells[row].strip()).lower() not in ("", "nan") or not gaps:
                unclear = any(pattern.fullmatch(text) for pattern in _GROUPED.values())
                cause = "may be a fraction or thousands" if unclear else "is not a number" if text else "is empty"
                raise ConfigError(
                    f"{self._place(self._frame.index[row])}: {name} {text!r} {cause}. "
                    "Write a plain number, without thousands separators, or delete the row."
                )
        return values

    def _header(self, text: str, layouts: tuple[tuple[str, ...], ...]) -> tuple[int, str, list[str]]:
        for line in re.finditer(r"(?m)^.{1,100000}$", text):
            for required in (layout for layout in layouts if layout[0] in line[0].lower()):
                for separator in ",;\t|":
                    row = next(csv.reader([line[0]], delimiter=separator, skipinitialspace=True))
                    names = [title.strip().lower() for title in row]
                    if set(names) >= set(required):
                        for name in (name for name in required if names.count(name) > 1):
                            raise ConfigError(f"{self.path} has two {name} columns. Remove one.")
                        return line.start(), separator, [title.strip() for title in row]
        raise ConfigError(
            f"{self.path} has no header row with the columns {' and '.join(layouts[0])}. Give a run's episodes.csv."
        )

    def _read(self, dtype: type[str] | None) -> Any:
        import pandas as pd

        options: dict[str, Any] = {"sep": self._separator, "names": range(self._width + 1), "index_col": False}
        options |= {"skipinitialspace": True, "skip_blank_lines": False, "keep_default_na": False, "na_values": [""]}
        options |= {"dtype": dtype, "low_memory": False}
        try:
            with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
                return pd.read_csv(io.BytesIO(self._body), **options)
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            line = re.search(r"(?:line|row) (\d+)", str(error))
            place = self._place(int(line[1]) - ("line" in line[0]) if line else 0)
            raise ConfigError(f"{place}: more values than its {self._width} columns. {_DECIMAL_COMMAS}") from None

    def _place(self, row: int) -> str:
        return f"{self.path}, line {self.preamble.count(chr(10)) + 2 + row}"

    @functools.cached_property
    def _text(self) -> Any:
        return self._read(str).loc[self._frame.index].fillna("")

    @functools.cached_property
    def _decimal_mark(self) -> str | None:
        """The mark that some number in the file can only be using as its decimal one."""
        marks = set()
        for text in self._text.to_numpy().ravel():
            text = text.translate(_SPACING)
            last = max(",.", key=text.rfind)
            if re.fullmatch(r"[+-]?[\d.,]*[.,]\d+(?i:e[+-]?\d+)?", text) and text.count(last) == 1:
                marks |= set() if _GROUPED[last].fullmatch(text) else {last}
        return marks.pop() if len(marks) == 1 else None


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
