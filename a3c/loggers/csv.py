"""The CSV logs of a run."""

import csv
import io
import itertools
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from a3c.errors import ConfigError
from a3c.loggers import BufferedLogger, Row
from a3c.storage.files import cell, replacing, writing


class CsvLogger(BufferedLogger):
    def __init__(self, folder: Path, columns: dict[str, tuple[str, ...]]) -> None:
        super().__init__()
        self.files = {table: CsvFile(folder / f"{table}.csv", names) for table, names in columns.items()}

    def _write(self, table: str, rows: list[Row]) -> None:
        self.files[table].write(rows)


class CsvFile:
    """One line a row, so that a checkpoint can note a log's length in rows."""

    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        self.path, self._titles, self.rows = path, list(map(cell, columns)), 0

    @property
    def _header(self) -> bytes:
        return csv_lines([self._titles])

    def check(self) -> None:
        """Refuses a file whose columns were changed: new rows would not match them."""
        if self.path.exists():
            with self.path.open("rb") as file:
                header = file.readline().removeprefix(b"\xef\xbb\xbf")
            if self.path.stem == "metrics" and header.startswith(self._header.rstrip() + b","):  # with a user's own
                self._titles = next(csv.reader([header.decode(errors="replace")]))
            elif header.rstrip() != self._header.rstrip() and not self._header.startswith(header):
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

    def write(self, rows: Sequence[Row]) -> None:
        names = {cell(name): name for name in dict.fromkeys(itertools.chain.from_iterable(rows))}
        if new := [title for title in names if title not in self._titles]:
            self._widen(new)
        columns = [names.get(title, "") for title in self._titles]
        with writing(self.path), self.path.open("ab") as file:
            file.write(csv_lines(map(row.get, columns) for row in rows))
        self.rows += len(rows)

    def _widen(self, titles: list[str]) -> None:
        """Adds columns at the right, which are empty in the rows so far."""
        with replacing(self.path) as new, self.path.open("rb") as old:
            old.readline()
            new.write(csv_lines([self._titles + titles]))
            new.writelines(line.rstrip(b"\r\n") + b"," * len(titles) + b"\n" for line in old)
        self._titles += titles


def csv_lines(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    safe = ([cell(value) if isinstance(value, str) else value for value in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(safe)
    return text.getvalue().encode()
