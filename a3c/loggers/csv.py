"""The CSV logs of a run."""

import contextlib
import csv
import io
import itertools
import os
import shutil
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from a3c.errors import ConfigError, Error
from a3c.files import DiskFull, cell, replacing, writing
from a3c.loggers import MOST_WAITING_ROWS, BufferedLogger, Row
from a3c.storage.run_folder import RunFolder

_LAST_TRIES_SECONDS = 3.0


class CsvLogger(BufferedLogger):
    """Rows that a file refuses, as one that a spreadsheet holds does, wait in order for the next flush."""

    def __init__(self, folder: RunFolder, columns: dict[str, tuple[str, ...]]) -> None:
        super().__init__()
        self.files = {table: CsvFile(folder, table, names) for table, names in columns.items()}
        self.warnings: dict[str, None] = {}

    def flush(self, patient: bool = True) -> None:
        """Unless `patient`, or if too many wait, refused rows go to a file beside their own."""
        for table, rows in list(self._buffered.items()):
            file = self.files[table]
            try:
                if file.write(rows):
                    self.warnings[
                        f"{file.path.name} was deleted or emptied during the run, and has been begun again."
                    ] = None
            except DiskFull:
                raise
            except Error as error:
                self.warnings[f"{error} Its rows wait, and training goes on."] = None
                if patient and len(rows) < MOST_WAITING_ROWS:
                    continue
                self.warnings[f"Rows that {file.path.name} did not take are in {file.spill(rows)}."] = None
            del self._buffered[table]

    def close(self) -> None:
        deadline = time.monotonic() + _LAST_TRIES_SECONDS
        self.flush()
        while self._buffered and time.monotonic() < deadline:
            time.sleep(0.1)
            self.flush()
        self.flush(patient=False)


class CsvFile:
    """One line a row, so that a checkpoint can note a log's length in rows."""

    def __init__(self, folder: RunFolder, table: str, columns: Sequence[str]) -> None:
        self._folder, self._table, self._titles = folder, table, list(map(cell, columns))
        self.rows = 0  # that it holds
        self.elsewhere = 0  # rows that were logged, and have vanished or were spilled

    @property
    def path(self) -> Path:
        return self._folder.path / f"{self._table}.csv"

    @property
    def _header(self) -> bytes:
        return csv_lines([self._titles])

    def check(self) -> None:
        """Refuses a file whose columns were changed: new rows would not match them."""
        if self.path.exists():
            with self.path.open("rb") as file:
                header = file.readline().removeprefix(b"\xef\xbb\xbf")
            if self._table == "metrics" and header.startswith(self._header.rstrip() + b","):  # with a user's own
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

    def write(self, rows: Sequence[Row]) -> bool:
        """All of them or none. True if the file had to be begun again."""
        with writing(self.path):
            if vanished := not self.path.exists() or not self.path.stat().st_size:
                self.path.write_bytes(self._header)
                self.elsewhere, self.rows = self.elsewhere + self.rows, 0
            if new := [title for title in _titles(rows) if title not in self._titles]:
                self._widen(new)
            end = self.path.stat().st_size
            try:
                with self.path.open("ab") as file:
                    file.write(_lines(rows, self._titles))
            except OSError:
                with contextlib.suppress(OSError):
                    os.truncate(self.path, end)
                raise
        self.rows += len(rows)
        return vanished

    def spill(self, rows: Sequence[Row]) -> Path:
        path, titles = self.path.with_suffix(f".from-step-{rows[0]['step']}.csv"), list(_titles(rows))
        with replacing(path) as file:
            file.write(csv_lines([titles]) + _lines(rows, titles))
        self.elsewhere += len(rows)
        return path

    def _widen(self, titles: list[str]) -> None:
        """Adds columns at the right, which are empty in the rows so far."""
        with replacing(self.path) as new, self.path.open("rb") as old:
            old.readline()
            new.write(csv_lines([self._titles + titles]))
            new.writelines(line.rstrip(b"\r\n") + b"," * len(titles) + b"\n" for line in old)
        self._titles += titles


def _titles(rows: Sequence[Row]) -> dict[str, str]:
    """The name of each column in `rows`, by its title in a file."""
    return {cell(name): name for name in dict.fromkeys(itertools.chain.from_iterable(rows))}


def _lines(rows: Sequence[Row], titles: list[str]) -> bytes:
    names = _titles(rows)
    columns = [names.get(title, "") for title in titles]
    return csv_lines(map(row.get, columns) for row in rows)


def csv_lines(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    safe = ([cell(value) if isinstance(value, str) else value for value in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(safe)
    return text.getvalue().encode()
