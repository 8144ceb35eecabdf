"""Users' text, made safe to put in a CSV file or on a terminal."""

import re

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
