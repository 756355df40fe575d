"""The places that open Label pages have in the inbox. Images are known by their digests."""

import time
from collections.abc import Container
from dataclasses import dataclass, field

_MOST_TABS = 100
_SECONDS_UNTIL_AWAY = 10  # a tab that is in sight asks for its state more often than this


@dataclass
class Tab:
    held: list[str] = field(default_factory=list)  # the image that it shows, then those to come
    skipped: list[str] = field(default_factory=list)  # the latest last
    last_seen: float = 0.0

    def skip(self, digest: str) -> None:
        if self.held[:1] == [digest]:
            self.skipped.append(self.held.pop(0))

    def go_back(self) -> None:
        if self.skipped:
            self.held.insert(0, self.skipped.pop())


class Tabs:
    """No image is in two tabs. The caller lets in one thread at a time."""

    def __init__(self) -> None:
        self._by_name: dict[str, Tab] = {}  # the one that was seen last is last

    def visit(self, name: str) -> Tab:
        tab = self._by_name.pop(name, Tab())
        tab.last_seen = time.monotonic()
        self._by_name[name] = tab
        if len(self._by_name) > _MOST_TABS:
            del self._by_name[next(iter(self._by_name))]
        return tab

    def held(self) -> set[str]:
        return {digest for tab in self._by_name.values() for digest in tab.held}

    def skipped(self) -> set[str]:
        return {digest for tab in self._by_name.values() for digest in tab.skipped}

    def keep_only(self, waiting: Container[str]) -> None:
        for tab in self._by_name.values():
            tab.held = [digest for digest in tab.held if digest in waiting]
            tab.skipped = [digest for digest in tab.skipped if digest in waiting]

    def bring_back_skipped(self) -> None:
        for tab in self._by_name.values():
            tab.skipped.clear()

    def release_those_away(self) -> None:
        """Free the images of the tabs that are closed or out of sight."""
        for tab in self._by_name.values():
            if time.monotonic() - tab.last_seen > _SECONDS_UNTIL_AWAY:
                tab.held.clear()

    def show(self, name: str, digest: str) -> None:
        """Give a tab this image, whichever had it."""
        self.keep_only((self.held() | self.skipped()) - {digest})
        self.visit(name).held.insert(0, digest)
