"""Finding fonts for names in scripts that matplotlib's own font lacks, such as Chinese."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.font_manager import FontProperties


def _lacking(font: FontProperties, characters: set[str]) -> set[str]:
    """Return those `characters` that `font` would draw as boxes."""
    from matplotlib.font_manager import findfont, get_font

    try:
        index_of = get_font(findfont(font)).get_char_index
    except (OSError, RuntimeError):  # matplotlib's list of fonts outlives their files
        return characters
    return {character for character in characters if not index_of(ord(character))}


def _families_with(characters: set[str]) -> list[str]:
    """Return installed families that have these characters between them, as far as any does."""
    from matplotlib.font_manager import FontProperties, fontManager

    upright = {font.name for font in fontManager.ttflist if font.style == "normal"}
    families = []
    for name in sorted(upright, key=lambda name: ("Sans" not in name, name)):
        if characters and not name.startswith("Last Resort"):  # which has a box for every one
            left = _lacking(FontProperties(family=[name]), characters)
            if left != characters:
                families.append(name)
            characters = left
    return families


def add_missing_fonts(ax: Axes) -> None:
    """Let each text on the axes fall back on other fonts, where its own would draw boxes."""
    from matplotlib.text import Text

    for text in ax.findobj(Text):
        if not text.get_text().isascii():
            missing = _lacking(text.get_fontproperties(), set(text.get_text()) - {"\n"})
            text.set_fontfamily(text.get_fontfamily() + _families_with(missing))
