"""A figure that writes users' text in any script, and that shows in a notebook."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator
from typing import Any

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

_MISSING_GLYPH = r"Glyph \d+ .*missing from|Matplotlib currently does not support"


@contextlib.contextmanager
def _hushed() -> Iterator[None]:
    """A character that no font has is drawn as a box, which says enough."""
    log = logging.getLogger("matplotlib.font_manager")  # it tells of each font that lacks the weight asked for
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", _MISSING_GLYPH)
            yield
    finally:
        log.setLevel(level)


class Sheet(Figure):
    @_hushed()
    def find_fonts(self) -> None:
        """Gives each text the installed fonts that have the characters which its own lacks."""
        for text in self.findobj(Text):
            if not text.get_text().isascii():
                families, lacking = (
                    list(text.get_fontfamily()),
                    _lacking(set(text.get_text()), text.get_fontproperties()),
                )
                for name in sorted(font_manager.get_font_names()) if lacking else ():
                    if name.startswith("Last Resort"):  # which has a box for every character
                        continue
                    left = _lacking(lacking, font_manager.FontProperties(family=[name]))
                    families, lacking = families + [name] * (left != lacking), left
                text.set_fontfamily(families)

    def draw(self, *arguments: Any, **options: Any) -> None:
        with _hushed():
            super().draw(*arguments, **options)

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with _hushed():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        """A notebook knows a bare figure only after pyplot has been used."""
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def _lacking(characters: set[str], font: font_manager.FontProperties) -> set[str]:
    try:
        face = font_manager.get_font(font_manager.findfont(font))
    except (OSError, RuntimeError):  # a font that FreeType cannot read
        return characters
    return {each for each in characters if not face.get_char_index(ord(each))}
