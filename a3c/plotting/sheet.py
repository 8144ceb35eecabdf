"""A figure that writes users' text in any script, and that shows in a notebook."""

import io

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from a3c.errors import hushed

# A character that no font has is drawn as a box, which says enough.
_hushed = hushed("matplotlib.font_manager", r"Glyph \d+ .*missing from|Matplotlib currently does not support")


class Sheet(Figure):
    draw, savefig = _hushed(Figure.draw), _hushed(Figure.savefig)

    @_hushed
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

    def _repr_png_(self) -> bytes:
        """A notebook knows a bare figure only after pyplot has been used."""
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def _lacking(characters: set[str], font: font_manager.FontProperties) -> set[str]:
    try:
        face = font_manager.get_font(font_manager.findfont(font))
    except OSError, RuntimeError:  # a font that FreeType cannot read
        return characters
    return {each for each in characters if not face.get_char_index(ord(each))}
