"""Finding fonts for names in scripts that matplotlib's own font lacks, such as Chinese."""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@cache
def _characters_in(font_file: str) -> frozenset[str]:
    from matplotlib.font_manager import get_font

    with suppress(OSError, RuntimeError):  # matplotlib's list of fonts outlives their files
        return frozenset(map(chr, get_font(font_file).get_charmap()))
    return frozenset()


def _families_with(characters: set[str]) -> list[str]:
    """Return installed families that have these characters between them, as far as any does."""
    from matplotlib.font_manager import FontProperties, findfont, fontManager

    upright = {font.name for font in fontManager.ttflist if font.style == "normal"}
    # That one has a box for every character.
    installed = [name for name in upright if not name.startswith("Last Resort")]
    families = []
    for name in sorted(installed, key=lambda name: ("Sans" not in name, name)):
        if not characters:
            break
        available = _characters_in(findfont(FontProperties(family=[name])))
        if characters & available:
            families.append(name)
            characters = characters - available
    return families


def add_missing_fonts(ax: Axes) -> None:
    """Let each text on the axes fall back on other fonts, where its own would draw boxes."""
    from matplotlib.font_manager import findfont
    from matplotlib.text import Text

    texts = [text for text in ax.findobj(Text) if not text.get_text().isascii()]
    missing: set[str] = set()
    for text in texts:
        own_font = findfont(text.get_fontproperties())
        missing |= set(text.get_text()) - _characters_in(own_font) - {"\n"}
    families = _families_with(missing)
    for text in texts:
        text.set_fontfamily([*text.get_fontfamily(), *families])
