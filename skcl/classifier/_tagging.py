"""What a source says of each image's tags, and what a model takes from that.

A row that lists tags says that it lacks all others. That is taken as true only of a new image. An
image that was learned before some tag was known keeps that tag unknown, until a source gives it
the tag, has a column for the tag, or is learned with ``relearn``.

A source changes a learned image's cell only where it says otherwise than before, so a correction
lasts. For that a row's ``filed_under`` keeps what sources have said of its image. A list never
takes away a tag that a column or a copy gave, nor one that it gives to no image at all.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from skcl._core import Label, TagSet, tags_in
from skcl._store import Row
from skcl.classifier._comparing import Differences, has_left, new_path
from skcl.classifier._image_rows import by_digest, digests_by_path
from skcl.classifier._labels import as_labels
from skcl.classifier._sources import Examples
from skcl.classifier._state import ModelState


@dataclass(frozen=True)
class Claim:
    """What a source says of one image."""

    tags: TagSet
    denied: frozenset[str]  # in so many words, as a 0 in a column does
    lacks_the_rest: bool

    @classmethod
    def of(cls, label: Label, looked_for: Sequence[Label] | None) -> "Claim":
        tags = TagSet.of(label)
        return cls(tags, frozenset(map(str, looked_for or ())) - tags.names, looked_for is None)

    @staticmethod
    def joined(claims: Sequence["Claim"]) -> "Claim":
        """Add up an image's rows, or its copies. A tag that one gives and one denies is unknown."""
        present = frozenset().union(*(claim.tags.present for claim in claims))
        denied = frozenset().union(*(claim.denied for claim in claims))
        unknown = frozenset().union(*(claim.tags.unknown for claim in claims)) - denied
        tags = TagSet(present - denied).with_unknown(unknown | (present & denied))
        return Claim(tags, denied - present, any(claim.lacks_the_rest for claim in claims))

    def renamed(self, renames: Mapping[Label, Label]) -> "Claim":
        tags, denied = self.tags.renamed(renames), TagSet(self.denied).renamed(renames).present
        return Claim(tags, denied - tags.names, self.lacks_the_rest)

    def silent_on(self, tags: Iterable[str]) -> set[str]:
        return set() if self.lacks_the_rest else set(tags) - self.tags.names - self.denied

    def among(self, tags: Iterable[str]) -> TagSet:
        """Return what it amounts to for a model that has `tags`."""
        return self.tags.with_unknown(self.silent_on(tags))


def _places_and_claims(source: Examples) -> dict[str, tuple[list[int], Claim]]:
    looked_for, claim_of = source.looked_for or [None] * len(source.labels), cache(Claim.of)
    joined = cache(Claim.joined)
    return {
        digest: (own, joined(tuple(claim_of(source.labels[at], looked_for[at]) for at in own)))
        for digest, own in source.places_of_images().items()
    }


def with_claims_joined(
    state: ModelState, source: Examples, renames: Mapping[Label, Label]
) -> Examples:
    """Give each row of a source all that it says of that image, in the model's terms."""
    if not state.has_tags:
        return source
    claims = [(own, claim.renamed(renames)) for own, claim in _places_and_claims(source).values()]
    tags, labels = set(map(str, state.classes)), list(source.labels)
    tags.update(name for _, claim in claims for name in claim.tags.names | claim.denied)
    for places, claim in claims:
        for at in places:
            labels[at] = str(claim.among(tags))
    return replace(source, labels=labels, looked_for=None)


def new_tags(state: ModelState, source: Examples, renames: Mapping[Label, Label]) -> list[Label]:
    """Return the tags of a source that the model lacks: its columns in order, then the others."""
    columns = [tag for some in dict.fromkeys(source.looked_for or ()) for tag in some or ()]
    listed = tags_in(source.labels)
    today = {str(old): now for old, now in renames.items()}
    tags = {str(tag): tag for tag in (today.get(str(tag), tag) for tag in [*columns, *listed])}
    tags |= {str(tag): tag for tag in columns if str(tag) in tags}  # which may be numbers
    known = set(map(str, state.classes))
    return as_labels(state.classes, [tag for name, tag in tags.items() if name not in known])


class _Said(NamedTuple):
    """What sources have said of one image, as its ``filed_under`` has it."""

    listed: TagSet = TagSet()
    given: TagSet = TagSet()  # by columns and copies
    denied: TagSet = TagSet()  # by columns

    @classmethod
    def of(cls, row: Row) -> "_Said":
        return cls(*map(TagSet.of, row.filed_under[:3]))

    def as_labels(self) -> list[Label]:
        return list(map(str, self))

    def after(self, claim: Claim, mentioned: Set[str]) -> "_Said":
        """Add the `claim` of a source in which some tags are `mentioned`."""
        if claim.lacks_the_rest:
            return self._replace(listed=claim.tags | self.listed.without(mentioned))
        spoken_of = claim.tags.names | claim.denied
        given = self.given.without(spoken_of) | claim.tags
        return _Said(self.listed, given, self.denied.without(spoken_of) | TagSet(claim.denied))


def _after_a_list(now: TagSet, said: _Said, claimed: TagSet, mentioned: Set[str]) -> TagSet:
    listed = said.listed
    gained = claimed.present - listed.present - (said.given.present - listed.unknown)
    lost, doubted = (listed.names & mentioned) - claimed.names, claimed.unknown - listed.unknown
    return now.without(lost | doubted) | TagSet(gained, doubted)


def _after_columns(now: TagSet, said: _Said, claim: Claim) -> TagSet:
    given, denied = said.given, said.denied.present
    present = given.present | (said.listed.present - denied - given.unknown)
    gained = claim.tags.present - present
    lost = (claim.denied - denied) & (present | now.unknown)
    doubted = claim.tags.unknown & (given.present | denied)
    return now.without(lost | doubted) | TagSet(gained, doubted)


def _updated(
    row: Row, claim: Claim, mentioned: Set[str], renames: Mapping[Label, Label], relearn: bool
) -> TagSet:
    """Return the tags that a learned image is to have."""
    now, claim = TagSet.of(row.label), claim.renamed(renames)
    if relearn:
        return claim.tags | now.without(now.names - claim.silent_on(now.names))
    said = _Said(*(tags.renamed(renames) for tags in _Said.of(row)))
    if not claim.lacks_the_rest:
        return _after_columns(now, said, claim)
    todays_names = TagSet(frozenset(mentioned)).renamed(renames).present
    return _after_a_list(now, said, claim.tags, todays_names)


def without_tags(state: ModelState, tags: Sequence[Label]) -> ModelState:
    """Remove some tags, and what sources said of them, so that a source can bring them again."""
    names = {*map(str, tags), *(str(old) for old, now in state.renames.items() if now in tags)}
    state = state.with_head(state.head_copy().forget_classes(tags))
    without = cache(lambda label: str(TagSet.of(label).without(names)))
    return state.with_cells(
        {row.id: {"filed_under": list(map(without, row.filed_under))} for row in state.rows}
    )


def compare_tags(
    state: ModelState,
    source: Examples,
    renames: Mapping[Label, Label],
    relearn: bool,
    tags: set[str],
) -> tuple[list[Label], Differences]:
    """As `compare`, for a model that has all the `tags` of the source, or has no rows.

    Also returns the label that the model is to have for each row of the source.
    """
    claims = _places_and_claims(source)
    rows_of_image = by_digest(state.rows, claims)
    held_out = set(state.holdout_rows.column("digest"))
    digests = digests_by_path(source.pictures)
    labels, result = list(source.labels), Differences()
    in_source = frozenset(tags_in(source.labels))
    for digest, (places, claim) in claims.items():
        at, rows = places[0], rows_of_image[digest]
        wanted, mentioned = claim.renamed(renames).among(tags), in_source
        if digest in state.forgotten and not relearn:
            result.forgotten.append(at)
        elif digest in held_out and not relearn:
            result.in_holdout.append(at)
        elif not rows:
            result.new.append(at)
            result.filed_under[at] = _Said().after(claim, mentioned).as_labels()
        else:
            first = rows[0]
            if claim.lacks_the_rest and not relearn and not has_left(first, source, places):
                # A copy in another tag's folder adds that tag, and takes none away.
                claim = Claim(TagSet(claim.tags.present), frozenset(), lacks_the_rest=False)
            if relearn or digests.get(first.path) != digest:  # it may have left a tag's folder
                mentioned = mentioned | _Said.of(first).listed.names
            claimed = claim.renamed(renames).among(tags)
            wanted = _updated(first, claim, mentioned, renames, relearn)
            if str(wanted) != first.label:
                result.moved[at] = rows
            else:
                result.n_known += 1
                if (claimed.present ^ wanted.present) - claimed.unknown - (tags - mentioned):
                    result.corrected.append(at)

        for place in places:
            labels[place] = str(wanted)
        for row in rows:
            cells, said = new_path(row, source, places, digests), _Said.of(row)
            said_now = said.after(claim, mentioned)
            if said_now != said:
                cells["filed_under"] = said_now.as_labels()
            if cells:
                result.seen[row.id] = cells
    return labels, result
