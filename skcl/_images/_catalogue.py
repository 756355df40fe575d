"""Which images a pipeline has learned: for each row's id, the image's digest, path and date."""

import datetime
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from skcl._core import Label, Reader, Record, Writer, require
from skcl._images._picture import Picture


class Entry(NamedTuple):
    """One learned image."""

    label: Label
    weight: float
    filed_under: Label  # the label that its source gave it, which a correction does not change
    path: str | None = None  # where it was last seen
    date: str | None = None  # when it was learned
    tied: bool = True  # False while the model does not know which of its rows is this image
    rounded_by: str | None = None  # the back end, if it was embedded in fewer bits


def absolute_path(picture: Picture) -> str | None:
    return None if picture.path is None else os.path.abspath(picture.path)


def _digest_of(row_id: str) -> str:
    return row_id.partition("~")[0]


@dataclass(frozen=True, eq=False)
class Catalogue:
    """An image's id is its digest. If it is learned again, ``~2``, ``~3`` and so on are added."""

    entries: Mapping[str, Entry] = field(default_factory=dict)
    banned: frozenset[str] = frozenset()  # digests that ``skcl learn`` must not take again

    @cached_property
    def _by_digest(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for row_id in self.entries:
            found[_digest_of(row_id)].append(row_id)
        return found

    @cached_property
    def _by_path(self) -> dict[str | None, list[str]]:
        found = defaultdict(list)
        for row_id, entry in self.entries.items():
            found[entry.path].append(row_id)
        return found

    def ids_of(self, digest: str) -> list[str]:
        """Return the ids under which an image was learned."""
        return self._by_digest.get(digest, [])

    def find(self, name: str) -> list[str]:
        """Return the ids that an id, a digest or a path stands for. The file need not exist."""
        if name in self.entries:
            return [name]
        if listed := self._by_path.get(os.path.abspath(name)):  # whatever is there now
            return [
                i for digest in dict.fromkeys(map(_digest_of, listed)) for i in self.ids_of(digest)
            ]
        return self.ids_of(Picture(name).digest if os.path.isfile(name) else name)

    def new_ids(self, pictures: Iterable[Picture]) -> Iterator[str]:
        """Yield an unused id for each picture, asking for its digest only then."""
        copies: dict[str, int] = {}
        for picture in pictures:
            digest = picture.digest
            while True:
                copies[digest] = copies.get(digest, 0) + 1
                row_id = digest if copies[digest] == 1 else f"{digest}~{copies[digest]}"
                if row_id not in self.entries:
                    yield row_id
                    break

    def with_entries(self, entries: Mapping[str, Entry]) -> "Catalogue":
        """Add or replace entries."""
        banned = self.banned.difference(map(_digest_of, entries))
        return Catalogue({**self.entries, **entries}, banned)

    def with_images(
        self,
        ids: Sequence[str],
        pictures: Sequence[Picture],
        labels: Sequence[Label],
        weights: Sequence[float],
    ) -> "Catalogue":
        """Add images that were learned today."""
        today, rows = datetime.date.today().isoformat(), zip(pictures, labels, weights, strict=True)
        entries = (
            Entry(y, weight, y, absolute_path(p), today, True, p.rounded_by)
            for p, y, weight in rows
        )
        return self.with_entries({i: e for i, e in zip(ids, entries, strict=True) if e.weight > 0})

    def banning(self, ids: Iterable[str]) -> "Catalogue":
        """Keep ``skcl learn`` from taking these images again."""
        return replace(self, banned=self.banned.union(map(_digest_of, ids)))

    def merged(self, other: "Catalogue") -> "Catalogue":
        """Return the images of both. Where both have one, our entry stands."""
        shared = self.entries.keys() & other.entries.keys()
        if any(self.entries[i].tied != other.entries[i].tied for i in shared):
            raise ValueError(
                "The models share images, and one was saved before rows had ids, so they would "
                "count twice. Run skcl learn on that model and those images first."
            )
        both = Catalogue(banned=self.banned | other.banned)
        return both.with_entries({**other.entries, **self.entries})

    def to_record(self, out: Writer) -> Record:
        rows = [[row_id, *entry] for row_id, entry in self.entries.items()]
        return {"images": out.table(rows), "banned": out.table(sorted(self.banned))}

    @classmethod
    def from_record(cls, record: Record, file: Reader) -> "Catalogue":
        entries = {row_id: Entry(*values) for row_id, *values in file.table(record["images"])}
        require(all(isinstance(row_id, str) for row_id in entries), "an id is not a string")
        require(all(entry.weight > 0 for entry in entries.values()), "a weight is not positive")
        return cls(entries, frozenset(file.table(record["banned"])))
