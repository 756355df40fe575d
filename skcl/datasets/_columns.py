"""Which columns of a table have the paths, the labels and the rest, whatever its format."""

import os
import re
from collections import Counter
from collections.abc import Callable

from skcl._core import some_of
from skcl.datasets._imageset import Item
from skcl.datasets._labels import is_wrapped, one_label
from skcl.datasets._locating import files_of
from skcl.datasets._names import SPLITS, means_no_label, splits_among, words_of
from skcl.datasets._one_hot import ROBOFLOW, flag, one_hot_labels
from skcl.datasets._rows import LABEL_OPTION, PATH_OPTION, Listing, NoLabels, Options, UnclearLabels
from skcl.datasets._tables import Table, plain_header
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
# Headers that show a table to be from skcl predict, suggest, audit or list.
_OWN_HEADERS = (
    {*_PREDICTIONS},
    {"path", "label", "guess", "guessconfidence"},
    {"id", "path", "label", "finding"},
    {"id", "path", "label", "exists"},
)

LabelReader = Callable[[int, list[str]], str]


def columns_of_images(table: Table) -> list[int]:
    """Return the columns in which most of the first cells are names of images."""
    samples = (table.sample(i) for i in range(table.width))
    return [
        i
        for i, cells in enumerate(samples)
        if 2 * sum(bool(IMAGE_NAME.fullmatch(cell)) for cell in cells) > len(cells)
    ]


def has_splits(table: Table, column: int) -> bool:
    cells = {re.sub(r"\W", "", row[column].lower()) for _, row in table.rows} - {""}
    return bool(cells) and cells <= SPLITS.keys()


def has_word(title: str, wanted: set[str]) -> bool:
    """Say whether a header has one of the `wanted` words, or its plural."""
    return any({word, word.removesuffix("s")} & wanted for word in words_of(title))


def _path_column(table: Table, options: Options) -> int:
    if options.path_column is not None:
        if (column := table.column([plain_header(options.path_column)])) is None:
            raise NoLabels(f"{table.path} has no header {options.path_column!r}.")
        return column
    if (column := table.column(PATH_HEADERS)) is not None:
        return column
    worded = [i for i, title in enumerate(table.titles) if has_word(title, PATH_WORDS)]
    # With nothing under the last header, they may all have slipped by one.
    found = [i for i in columns_of_images(table) if i in worded or table.sample(-1)]
    if len(found) != 1 and (column := table.column(ID_HEADERS)) is not None:
        return column
    found = found or worded
    if len(found) != 1:
        titles = some_of([table.titles[i] for i in found] or table.titles, 10)
        advice = f"Say which of {titles} has the images with {PATH_OPTION}"
        raise NoLabels(f"{table.path} has no header 'path'. {advice}.")
    return found[0]


def _with_label_words(table: Table, free: list[int]) -> list[int]:
    named = (
        i for i in free if has_word(table.titles[i], LABEL_WORDS) or table.names[i] in _CATEGORIES
    )
    return [i for i in named if not means_no_label(table.titles[i])]


def _agreeing_with_folders(
    table: Table, image: int, columns: list[int], options: Options
) -> list[int]:
    """Return those `columns` that have, in every row, the name of the image's folder."""
    files = files_of([cells[image] for _, cells in table.rows], table.path, options)
    folders = [os.path.basename(os.path.dirname(file)) for file in files]
    return [i for i in columns if [cells[i] for _, cells in table.rows] == folders]


def _only_candidate(table: Table, image: int, free: list[int], options: Options) -> int | None:
    """Return the column of labels under an unusual header, if there is no doubt."""
    guessing, by_id = options.guessing, table.names[image] in ID_HEADERS
    named = _with_label_words(table, free)
    if named:
        # Of "category_id" and "category_name", which say the same, the names are of more use.
        names = [i for i in named if not all(map(str.isdecimal, table.sample(i)))]
        pairs = {tuple(cells[i] for i in named) for _, cells in table.rows}
        if all(len(set(values)) == len(pairs) for values in zip(*pairs, strict=True)):
            return (names or named)[0]
        agreeing = _agreeing_with_folders(table, image, named, options) if options.found_in else []
        if agreeing:
            return agreeing[0]
        titles = some_of([table.titles[i] for i in named])
        raise ValueError(f"{table.path} has labels in {titles}. Name one with {LABEL_OPTION}.")
    subjects = [
        i
        for i in free
        if table.names[i] in _SUBJECTS or (table.names[i] == "y" and "x" not in table.names)
    ]
    if len(subjects) == 1:
        return subjects[0] if guessing or table.names[subjects[0]] != "tags" else None
    if len(free) == 1 and guessing:
        # As Kaggle's "id,breed". Beside paths, values that never come again may be ids.
        values = [cells[free[0]] for _, cells in table.rows]
        return free[0] if by_id or 2 * len(set(values)) <= len(values) else None
    return None


def _label_reader(
    table: Table, image: int, used: set[int | None], options: Options
) -> tuple[LabelReader, str | None]:
    """Return the way to a row's label, and its header unless each class has a column."""
    wanted = [plain_header(options.label_column)] if options.label_column else LABEL_HEADERS
    others = [i for i, title in enumerate(table.titles) if title and i not in used]
    if table.path.name == ROBOFLOW and (read := one_hot_labels(table, others)) is not None:
        return read, None  # even if a class is called "label"
    column = table.column(wanted)
    if options.label_column is None and column is None:
        free = [i for i in others if i != table.column(ID_HEADERS)]
        likely = [i for i in free if _NOT_LABELS.isdisjoint(words_of(table.titles[i]))]
        one_hot = options.guessing and len(_with_label_words(table, likely)) != 1
        if one_hot and (read := one_hot_labels(table, free)) is not None:
            return read, None
        column = _only_candidate(table, image, likely, options)
    if column is None:
        others = [i for i in others if table.names[i] not in ("guess", "guessconfidence")]
        problem = f"{table.path} has no header {wanted[0]!r}."
        if not others:
            raise NoLabels(f"{problem} Add one.")
        titles = some_of([table.titles[i] for i in others], 10)
        raise UnclearLabels(f"{problem} Say which of {titles} has the labels with {LABEL_OPTION}.")
    return column_reader(table, column), table.titles[column]


def _is_written_by_skcl(table: Table) -> bool:
    return any(headers <= set(table.names) for headers in _OWN_HEADERS)


def column_reader(table: Table, column: int) -> LabelReader:
    """Return the way to the label in a column, where ``[1]`` may be a list or a name.

    A tool that writes lists does so in every row, and skcl writes none.
    """
    written = {cells[column] for _, cells in table.rows} - {"", "-1"}
    plain = {cell for cell in written if not is_wrapped(cell) and not means_no_label(cell)}
    is_own = _is_written_by_skcl(table)

    def label_of(number: int, cells: list[str]) -> str:
        cell = cells[column]
        label = label_at(table, number, cell)
        if label in ("", cell) or not cell.startswith("["):
            return label
        if label in plain and not is_own:
            advice = "If they are one class, write it one way; if they are two, rename one"
            raise table.error(number, f"{cell!r} stands beside {label!r}. {advice}")
        return cell if plain or is_own else label

    return label_of


def label_at(table: Table, number: int, cell: str) -> str:
    """As `one_label`, with the cell's place in a refusal."""
    try:
        return one_label(cell)
    except ValueError as error:
        raise table.error(number, error) from error


def _split_column(table: Table) -> tuple[int | None, dict[str, str]]:
    """Return the column, and if it has flags or numbers the split that each stands for."""
    if (column := table.column(["split"])) is not None:
        are_numbered = {cells[column] for _, cells in table.rows} == _NUMBERED_SPLITS.keys()
        return column, _NUMBERED_SPLITS if are_numbered else {}
    for i, name in enumerate(table.names):
        cells = Counter(row[i] for _, row in table.rows)
        if name in LABEL_HEADERS or len(cells) > _MOST_SPLITS:
            continue
        if name in _OTHER_SPLIT_HEADERS and has_splits(table, i):
            return i, {}
        if len(splits := set(splits_among(cells).values())) > 1 and "train" in splits:
            return i, {}
        found = _FLAG.fullmatch(name)
        if found and None not in (flags := {c: flag(c) for c in cells}).values():
            # fastai's is_valid marks a few images; one that marks most says that they are usable.
            if found[1] == "valid" and 2 * sum(cells[c] for c in cells if flags[c]) > cells.total():
                continue
            marked = SPLITS[found[1]]
            other = "test" if marked == "train" else "train"
            return i, {cell: marked if yes else other for cell, yes in flags.items()}
    return None, {}


def _group_column(table: Table, options: Options) -> int | None:
    if options.group_by is None:
        return None
    column = table.column([plain_header(options.group_by)])
    # The folders around a file that was found may be the domains.
    if column is None and not (options.found_in and options.group_by.lower() == "domain"):
        raise ValueError(
            f"{table.path} has no column {options.group_by!r} to group by. Its columns are "
            f"{some_of(table.titles, 10)}."
        )
    return column


def read_table(table: Table, options: Options, form: str) -> Listing:
    """Read a table that has a header. `form` says in words what kind of file it is from."""
    if not table.rows:
        raise NoLabels(f"There are no images in {table.path}.")
    image = _path_column(table, options)
    said = [f"images in {table.titles[image]!r}"]
    domain, (split, flags) = table.column(["domain"]), _split_column(table)
    splits = ["" if split is None else flags.get(c[split], c[split]) for _, c in table.rows]
    if not options.labelled:
        found = zip(table.rows, splits, strict=True)
        rows = [(table.place(number), Item(cells[image], split=s)) for (number, cells), s in found]
        return Listing(rows, f"{form} with {said[0]}")
    wanted = table.column([plain_header(options.group_by or "")]) if options.group_by else None
    label_of, title = _label_reader(table, image, {image, domain, split, wanted}, options)
    fields = {"domains": domain, "splits": split, "groups": _group_column(table, options)}
    said.append("a column for each class" if title is None else f"labels in {title!r}")
    said += [f"{field} in {table.titles[i]!r}" for field, i in fields.items() if i is not None]
    rows = []
    for (number, cells), its_split in zip(table.rows, splits, strict=True):
        label = label_of(number, cells)
        if label and domain is not None and not cells[domain]:
            raise table.error(number, "the domain is empty")
        its_domain, _, group = ("" if i is None else cells[i] for i in fields.values())
        rows.append((table.place(number), Item(cells[image], label, its_domain, its_split, group)))
    kind, tags = f"{form} with {', '.join(said)}", plain_header(title or "") == "tags"
    guessed = options.label_column is None and table.names[:3] == _PREDICTIONS
    return Listing(rows, kind, has_tags=tags, guessed=guessed)
