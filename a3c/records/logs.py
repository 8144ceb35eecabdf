"""The CSV logs of a run."""

import csv
import io
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from a3c.errors import ConfigError
from a3c.records.files import writing
from a3c.records.text import cell


class CsvLog:
    """One line a row, so that a checkpoint can note a log's length in rows."""

    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        self.path, self.columns, self._header, self.rows = path, columns, csv_lines([columns]), 0

    def check(self) -> None:
        """Refuses a file whose columns were changed: new rows would not match them."""
        if self.path.exists():
            with self.path.open("rb") as file:
                header = file.readline().removeprefix(b"\xef\xbb\xbf")
            if header.rstrip() != self._header.rstrip() and not self._header.startswith(header):
                raise ConfigError(
                    f"{self.path} no longer starts with {self._header.decode().strip()}; was it saved by a "
                    "spreadsheet? Restore it, or move it away to go on with an empty log."
                )

    def open(self, rows: int) -> None:
        """Keeps the first `rows` rows, and moves any later ones to the end of a side file."""
        with writing(self.path), self.path.open("a+b") as file:
            file.seek(0)
            end = len(header) if (header := file.readline()).endswith(b"\n") else 0
            while end and self.rows < rows and (line := file.readline()).endswith(b"\n"):
                end, self.rows = end + len(line), self.rows + bool(line.strip(b",\r\n"))
            file.seek(end)
            if end and file.read(1):
                file.seek(end)
                with self.path.with_suffix(".rolled-back.csv").open("ab") as side:
                    side.write(b"" if side.tell() else self._header)
                    shutil.copyfileobj(file, side)
                    file.seek(-1, io.SEEK_END)
                    side.write(b"" if file.read(1) == b"\n" else b"\n")
            file.truncate(end)
            file.write(b"" if end else self._header)

    def write(self, rows: Sequence[Sequence[Any]]) -> None:
        with writing(self.path), self.path.open("ab") as file:
            file.write(csv_lines(rows))
        self.rows += len(rows)


def csv_lines(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    safe = ([cell(value) if isinstance(value, str) else value for value in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(safe)
    return text.getvalue().encode()
