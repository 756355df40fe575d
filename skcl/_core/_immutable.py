"""Values that never change, and so can remember what was computed from them."""

from dataclasses import dataclass, fields


@dataclass(frozen=True, eq=False)
class Immutable:
    """Base of frozen dataclasses. Cached properties are left out of copies and pickles."""

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
