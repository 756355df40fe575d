"""The rows of a store that are images: making them, and finding them by path."""

import datetime
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from skcl._core import Data, Label, some_of
from skcl._images import Picture, digest_at, identify
from skcl._store import Row, Store
from skcl.rail import check_ids


def names_of(images: Data) -> list[str]:
    """Check one id or path, or a list of them."""
    if isinstance(images, str | os.PathLike):
        images = [images]
    if isinstance(images, Iterable) and not isinstance(images, bytes):
        images = [os.fspath(name) if isinstance(name, os.PathLike) else name for name in images]
    return check_ids(images)


def count_images(rows: Iterable[Row]) -> int:
    """Return how many images `rows` are of. A row that is not of a known image counts as one."""
    return len({row.digest or row.id for row in rows})


def digests_of(rows: Iterable[Row]) -> set[str]:
    """Return the known images that `rows` are of."""
    return {row.digest for row in rows if row.digest}


def by_digest(rows: Store, digests: Iterable[str | None]) -> dict[str | None, list[Row]]:
    """Return the rows of each image, which are none for one that is not there."""
    rows_of_image = defaultdict(list)
    for row in rows.having("digest", set(digests) - {None}):
        rows_of_image[row.digest].append(row)
    return rows_of_image


def new_rows(rows: Store, pictures: Sequence[Picture], labels: Sequence[Label]) -> list[Row]:
    """Describe pictures that have just been embedded, and are to join `rows`.

    An image's id is its digest. A copy has ``~2`` and so on after that.
    """
    taken = {row.id for row in rows.having("digest", (picture.digest for picture in pictures))}
    today, copies, described = datetime.date.today().isoformat(), Counter[str](), []
    for picture, label in zip(pictures, labels, strict=True):
        row_id = digest = picture.digest
        while row_id in taken:
            copies[digest] += 1
            row_id = f"{digest}~{copies[digest] + 1}"
        taken.add(row_id)
        row = Row(
            row_id,
            label,
            digest=digest,
            path=picture.absolute_path,
            date=today,
            filed_under=[label],
            rounded_by=picture.rounded_by,
        )
        described.append(row)
    return described


def pictures_of(rows: Sequence[Row], advice: str, n_unlisted: int = 0) -> list[Picture]:
    """Return the file of each row, or else name those that no longer have the row's image."""
    n_unknown = sum(row.path is None for row in rows) + n_unlisted
    if n_unknown:
        raise ValueError(
            f"The model has no path for {n_unknown} of its images. Run skcl learn on their folders "
            f"once more, which notes the paths. {advice}".strip()
        )
    pictures = [Picture(row.path) for row in rows]
    identify([p for p in pictures if os.path.isfile(str(p.path))], needed=lambda digest: True)
    pairs = zip(rows, pictures, strict=True)
    gone = [row.path for row, picture in pairs if picture.known_digest != row.digest]
    if gone:
        raise ValueError(
            f"{len(gone)} of the model's images are gone or have changed: {some_of(gone, 20)}. Run "
            "skcl learn on their folders, and then drop the rest with skcl forget --missing. "
            f"{advice}".strip()
        )
    return pictures


def digests_by_path(pictures: Sequence[Picture]) -> dict[str | None, str]:
    """Return what the files of `pictures` hold, which then need not be read again."""
    return {picture.absolute_path: picture.digest for picture in pictures if picture.path}


def replaced_marks(rows: Store, pictures: Sequence[Picture]) -> dict[str, dict[str, bool]]:
    """Return the cells that change, now that `pictures` have been seen at the paths of `rows`."""
    digests = digests_by_path(pictures)
    marks = {}
    for row in rows.having("path", digests):
        is_replaced = digests[row.path] != row.digest
        if is_replaced != row.replaced:
            marks[row.id] = {"replaced": is_replaced}
    return marks


def rows_named(rows: Store, names: Sequence[str]) -> list[list[Row]]:
    """Return the rows that each id, digest or path stands for. The file need not exist.

    A path names the image that was last seen there, whatever is there now.
    """
    by_id = {row.id: row for row in rows.having("id", names)}
    paths = {name: os.path.abspath(name) for name in names if name not in by_id}
    at_path = defaultdict(list)
    for row in rows.having("path", paths.values()):
        at_path[row.path].append(row)

    def images_at(name: str) -> list[str | None]:
        listed = at_path[paths[name]]
        last_seen = [row.digest for row in listed if not row.replaced]
        if last_seen:
            return list(dict.fromkeys(last_seen))
        return [digest_at(name) or (listed[-1].digest if listed else name)]

    digests = {name: images_at(name) for name in paths}
    images = by_digest(rows, (digest for of_name in digests.values() for digest in of_name))
    return [
        [by_id[name]] if name in by_id else [row for d in digests[name] for row in images[d]]
        for name in names
    ]


def rows_in_folder(rows: Store, folder: str) -> list[Row]:
    """Return the rows whose images were last seen below `folder`, which need not exist."""
    start = os.path.join(os.path.abspath(folder), "")
    return rows.having("path", (p for p in rows.column("path") if p and p.startswith(start)))
