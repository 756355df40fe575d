"""A list of results that does not fill the screen."""

import reprlib
from typing import TypeVar

T = TypeVar("T")

_SHOWN = 5


class Results(list[T]):
    """A plain list, of which ``repr`` shows the first few."""

    def __repr__(self) -> str:
        short = reprlib.Repr()
        short.maxlevel = 2
        short.maxdict = 10
        short.maxstring = 80
        short.maxother = 200
        lines = [short.repr(item) for item in self[:_SHOWN]]
        if len(self) > _SHOWN:
            lines.append(f"... and {len(self) - _SHOWN} more")
        return "[" + ",\n ".join(lines) + "]"
