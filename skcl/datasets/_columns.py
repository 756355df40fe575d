"""Which columns of a table have the paths, the labels and the rest, whatever its format."""

import os
import re
from collections.abc import Sequence
from itertools import repeat

from skcl.datasets._imageset import Item
from skcl.datasets._labels import is_wrapped, one_label
from skcl.datasets._locating import files_of
from skcl.datasets._names import SPLITS, means_no_label, splits_among, words_of
from skcl.datasets._one_hot import ROBOFLOW, are_one_hot, flag, one_hot_labels
from skcl.datasets._rows import LABEL_OPTION, PATH_OPTION, Listing, NoLabels, Options, UnclearLabels
from skcl.datasets._tables import (
    Column,
    Table,
    plain_header,
    rows_of,
    titles_of,
)
from skcl.datasets._tags import (
    LIST_HEADERS,
    TagColumn,
    has_flags,
    has_lists,
    has_only_flags,
    side_by_side,
    tags_from_columns,
    tags_from_lists,
)
from skcl.datasets._walking import IMAGE_NAME

# For each field, its headers from the most to the least preferred.
PATH_HEADERS = (
    "path",
    "filepath",
    "imagepath",
    "file",
    "filename",
    "image",
    "imagename",
    "img",
    "imagefilename",
    "imgfilename",
)
ID_HEADERS = ("imageid", "imgid", "idcode", "id")
LABEL_HEADERS = ("label", "class", "classname", "category", "choice", "labels", "target")
# Each of these counts only if it is the table's one candidate.
PATH_WORDS = {"path", "filepath", "file", "filename", "fname", "image", "img", "photo", "url"}
LABEL_WORDS = {"label", "class", "classes", "classification", "truth", "gt"}
_CATEGORIES = ("categoryid", "categoryname", "categories")  # but not age_category
_SUBJECTS = ("species", "breed", "diagnosis", "tag", "tags")
_FLAG = re.compile(f"is({'|'.join(SPLITS)})(?:img|image|set)?")
_OTHER_SPLIT_HEADERS = ("set", "subset", "dataset", "partition", "phase", "tags")
_NUMBERED_SPLITS = {"0": "train", "1": "val", "2": "test"}
_NOT_LABELS = {
    *("predicted", "prediction", "pred", "guess", "confidence", "score", "probability", "prob"),
    *("caption", "text", "description", "prompt", "count", "date", "time", "at", "by", "source"),
    *("fold", "annotator", "photographer", "author", "owner"),
}
_MOST_SPLITS = 10  # different cells in a column that may be the splits
_PREDICTIONS = ["path", "label", "confidence"]  # how the output of skcl predict starts
_PREDICTED_TAGS = ["path", "labels", "confidence"]
# Headers that show a table to be from skcl predict, suggest, audit or list.
_OWN_HEADERS = (
    {*_PREDICTIONS},
    {"path", "label", "guess", "guessconfidence"},
    {"id", "path", "label", "finding"},
    {"id", "path", "label", "exists"},
)


def columns_of_images(table: Table) -> list[Column]:
    """Return the columns in which most of the first cells are names of images."""
    return [
        column
        for column in table.columns
        if 2 * sum(map(bool, map(IMAGE_NAME.fullmatch, column.sample))) > len(column.sample)
    ]


def has_splits(column: Column) -> bool:
    cells = {re.sub(r"\W", "", cell.lower()) for cell in set(column.cells)} - {""}
    return bool(cells) and cells <= SPLITS.keys()


def has_word(title: str, wanted: set[str]) -> bool:
    """Say whether a header has one of the `wanted` words, or its plural."""
    return any({word, word.removesuffix("s")} & wanted for word in words_of(title))


def path_headers(options: Options) -> Sequence[str]:
    return [plain_header(options.path_column)] if options.path_column else PATH_HEADERS


def label_headers(options: Options) -> Sequence[str]:
    return [plain_header(options.label_column)] if options.label_column else LABEL_HEADERS


def _path_column(table: Table, options: Options) -> Column:
    column = table.column(*path_headers(options))
    if column:
        return column
    if options.path_column:
        raise NoLabels(f"{table.path} has no header {options.path_column!r}.")
    worded = [column for column in table.columns if has_word(column.title, PATH_WORDS)]
    # With nothing under the last header, they may all have slipped by one.
    of_images = [c for c in columns_of_images(table) if c in worded or table.columns[-1].sample]
    of_ids = table.column(*ID_HEADERS)
    if of_ids and len(of_images) != 1:
        return of_ids
    candidates = of_images or worded
    if len(candidates) != 1:
        titles = titles_of(candidates or table.columns)
        advice = f"Say which of {titles} has the images with {PATH_OPTION}"
        raise NoLabels(f"{table.path} has no header 'path'. {advice}.")
    return candidates[0]


def _is_named_for_labels(column: Column) -> bool:
    is_named = has_word(column.title, LABEL_WORDS) or column.name in _CATEGORIES
    return is_named and not means_no_label(column.title)


def _one_of_several(table: Table, images: Column, named: list[Column], options: Options) -> Column:
    """Choose among columns of labels that all say the same, or by the folders' names."""
    combinations = set(rows_of(named))
    if all(len(set(column.cells)) == len(combinations) for column in named):
        # Of "category_id" and "category_name", the names are of more use.
        return min(named, key=has_numbers)
    if options.found_in:
        files = files_of(images.cells, table.path, options)
        folders = [os.path.basename(os.path.dirname(file)) for file in files]
        for column in named:
            if column.cells == folders:
                return column
    raise ValueError(
        f"{table.path} has labels in {titles_of(named)}. Name one with {LABEL_OPTION}."
    )


def has_numbers(column: Column) -> bool:
    return all(map(str.isdecimal, column.sample))


def _only_candidate(
    table: Table, images: Column, free: list[Column], guessing: bool
) -> Column | None:
    """Return the column of labels under a header that does not say so, if there is no doubt."""
    subjects = [
        c for c in free if c.name in _SUBJECTS or (c.name == "y" and "x" not in table.names)
    ]
    if len(subjects) == 1:
        return subjects[0] if guessing or subjects[0].name != "tags" else None
    if len(free) == 1 and guessing:
        # As Kaggle's "id,breed". Beside paths, values that never come again may be ids.
        cells = free[0].cells
        if images.name in ID_HEADERS or 2 * len(set(cells)) <= len(cells):
            return free[0]
    return None


def _free_and_likely(table: Table, others: list[Column]) -> tuple[list[Column], list[Column]]:
    """Return the `others` but for ids, and those of them whose headers could be of labels."""
    free = [other for other in others if other is not table.column(*ID_HEADERS)]
    return free, [other for other in free if _NOT_LABELS.isdisjoint(words_of(other.title))]


def _no_labels(table: Table, others: list[Column], options: Options) -> NoLabels:
    problem = f"{table.path} has no header {options.label_column or 'label'!r}."
    others = [other for other in others if other.name not in ("guess", "guessconfidence")]
    if not others:
        return NoLabels(f"{problem} Add one.")
    advice = f"Say which of {titles_of(others)} has the labels with {LABEL_OPTION}"
    return UnclearLabels(f"{problem} {advice}.")


def _label_column(table: Table, images: Column, others: list[Column], options: Options) -> Column:
    """Return the labels, which are in one or in all of the `others`."""
    if table.path.name == ROBOFLOW and are_one_hot(others):  # even if a class is called "label"
        return one_hot_labels(table, others)
    column = table.column(*label_headers(options))
    if not (column or options.label_column):
        free, likely = _free_and_likely(table, others)
        named = list(filter(_is_named_for_labels, likely))
        if options.guessing and len(named) != 1 and are_one_hot(free):
            return one_hot_labels(table, free)
        if named:
            column = _one_of_several(table, images, named, options)
        else:
            column = _only_candidate(table, images, likely, options.guessing)
    if column is None:
        raise _no_labels(table, others, options)
    return Column(column.title, labels_in(table, column.cells))


def _tag_column(table: Table, images: Column, others: list[Column], options: Options) -> TagColumn:
    """As `_label_column`. A column that lists tags comes before columns of 0 and 1."""
    if table.path.name == ROBOFLOW and all(map(has_flags, others)):
        return tags_from_columns(table, others)
    column = table.column(*label_headers(options))
    if not (column or options.label_column):
        free, likely = _free_and_likely(table, others)
        flags = list(filter(has_flags, free))
        texts = [other for other in likely if other not in flags]
        named = [c for c in texts if _is_named_for_labels(c) or c.name in LIST_HEADERS]
        listing = named or (list(filter(has_lists, texts)) if options.guessing else [])
        column = table.column(*LIST_HEADERS) or side_by_side(free)
        if column is None and listing:
            column = _one_of_several(table, images, listing, options)
        elif column is None and flags and options.guessing:
            return tags_from_columns(table, flags)
        elif column is None:
            column = _only_candidate(table, images, texts, options.guessing)
    if column is None:
        raise _no_labels(table, others, options)
    if is_one_tag(column):
        return tags_from_columns(table, [column])
    return tags_from_lists(table, column, images, options.known_tags)


def is_one_tag(column: Column) -> bool:
    """Say whether a column says yes or no to the tag in its header, and does not list tags."""
    is_for_lists = column.name in (*LABEL_HEADERS, *LIST_HEADERS) or _is_named_for_labels(column)
    return not is_for_lists and has_only_flags(column)


def labels_in(table: Table, cells: Sequence[str]) -> list[str]:
    """Return the label in each cell, where ``[1]`` may be a list or a name.

    A tool that writes lists does so in every row, and skcl writes none.
    """
    written = set(cells) - {"", "-1"}
    plain = {cell for cell in written if not (is_wrapped(cell) or means_no_label(cell))}
    is_own = any(map(set(table.names).issuperset, _OWN_HEADERS))
    label_of = {}
    for row, cell in enumerate(cells):
        if cell in label_of:
            continue
        label = one_label(cell, table.place(row))
        may_be_name = label and cell.startswith("[") and label != cell
        if may_be_name and label in plain and not is_own:
            raise ValueError(
                f"{table.place(row)}: {cell!r} stands beside {label!r}. If they are one class, "
                "write it one way; if they are two, rename one."
            )
        label_of[cell] = cell if may_be_name and (plain or is_own) else label
    return [label_of[cell] for cell in cells]


def _flagged_splits(column: Column) -> Column | None:
    """Read a column such as ``is_test``, which says yes or no."""
    header = _FLAG.fullmatch(column.name)
    if not header:
        return None
    flags = list(map(flag, column.cells))
    # fastai's is_valid marks a few images; one that marks most says that they are usable.
    if None in flags or (header[1] == "valid" and 2 * flags.count(True) > len(flags)):
        return None
    marked = SPLITS[header[1]]
    other = "test" if marked == "train" else "train"
    return Column(column.title, [marked if yes else other for yes in flags])


def _split_column(table: Table) -> Column | None:
    column = table.column("split")
    if column and set(column.cells) == _NUMBERED_SPLITS.keys():
        return Column(column.title, [_NUMBERED_SPLITS[cell] for cell in column.cells])
    if column:
        return column
    for column in table.columns:
        cells = set(column.cells)
        if column.name in LABEL_HEADERS or len(cells) > _MOST_SPLITS:
            continue
        is_named = column.name in _OTHER_SPLIT_HEADERS and has_splits(column)
        if is_named or set(splits_among(cells).values()) > {"train"}:
            return column
        flagged = _flagged_splits(column)
        if flagged:
            return flagged
    return None


def read_table(table: Table, options: Options, form: str) -> Listing:
    """Read a table that has a header. `form` says in words what kind of file it is from."""
    if not table.numbers:
        raise NoLabels(f"There are no images in {table.path}.")
    images, splits = _path_column(table, options), _split_column(table)
    labels = domains = groups = None
    if options.labelled:
        domains = table.column("domain")
        groups = table.column(options.group_by) if options.group_by else None
        taken = {column.name for column in (images, domains, splits, groups) if column}
        others = [column for column in table.columns if column.name not in {"", *taken}]
        find = _tag_column if options.multilabel else _label_column
        labels = find(table, images, others, options)
        # The folders around a file that was found may be the domains.
        if (
            options.group_by
            and not groups
            and not (options.found_in and options.group_by.lower() == "domain")
        ):
            raise ValueError(
                f"{table.path} has no column {options.group_by!r} to group by. Its columns are "
                f"{titles_of(table.columns)}."
            )
    fields = {
        "images": images,
        "labels": labels,
        "domains": domains,
        "splits": splits,
        "groups": groups,
    }
    looked_for = (isinstance(labels, TagColumn) and labels.looked_for) or repeat("")
    items = list(map(Item, *map(table.cells, fields.values()), looked_for))
    if domains:
        for row, item in enumerate(items):
            if item.label and not item.domain:
                raise ValueError(f"{table.place(row)}: the domain is empty.")
    said = ", ".join(f"{field} in {column.title!r}" for field, column in fields.items() if column)
    has_tags = labels is not None and labels.name == "tags"
    guessed = (
        options.labelled
        and not options.label_column
        and table.names[:3] in (_PREDICTIONS, _PREDICTED_TAGS)
    )
    return Listing(items, f"{form} with {said}", table.place, has_tags=has_tags, guessed=guessed)
