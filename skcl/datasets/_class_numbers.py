"""Names for class numbers, from a file such as ``classes.csv`` beside the labels."""

import re
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path

from skcl._core import TagSet, some_of, tags_in
from skcl.datasets._class_files import numbered_classes
from skcl.datasets._imageset import ImageSet
from skcl.datasets._labels import no_label_marks, relabelled
from skcl.datasets._rows import Options
from skcl.datasets._text import NotDecoded

CLASS_FILE = re.compile(
    r"(classes|categories|synsets|class_?(names|ind|index|indices)|label_?names"
    r"|(label|class)\w*map(ping)?)\.(csv|tsv|xlsx|txt|json)",
    re.IGNORECASE,
)


def _names_for(numbers: set[int], file: Path, options: Options) -> dict[int, str]:
    """Return the file's names by number, and refuse those that may not be of these `numbers`."""
    names = numbered_classes(file, options.encoding)
    if isinstance(names, list):
        # A heading among the names, or counting from the wrong number, would shift them all.
        if min(numbers) > 1 or max(numbers) - min(numbers) + 1 != len(names):
            raise ValueError(f"{file} has {len(names)} names without numbers.")
        names = dict(enumerate(names, min(numbers)))
    unknown = sorted(numbers - names.keys())
    if unknown:
        raise ValueError(f"{file} has no name for class {some_of(unknown)}.")
    uses = Counter(names.values())
    return {n: name if uses[name] == 1 else f"{name} ({n})" for n, name in names.items()}


def with_class_names(images: ImageSet, path: Path, options: Options) -> ImageSet:
    """Replace labels that are all numbers, if a file of classes lies near the label file."""
    labels = set(images.labels.tolist()) - no_label_marks(images, options.no_label) - {"-1"}
    numbers = tags_in(labels) if options.multilabel else labels
    are_numbers = numbers and all(map(str.isdecimal, numbers))
    headers_name_tags = images.looked_for is not None
    if not are_numbers or headers_name_tags or options.label_column is not None:
        return images
    near = (file for folder in options.folders_near(path) for file in sorted(folder.iterdir()))
    file = next(
        (f for f in near if CLASS_FILE.fullmatch(f.name) and f.resolve() != path.resolve()), None
    )
    if file is None:
        return images
    try:
        names = _names_for(set(map(int, numbers)), file, options)
    except NotDecoded:
        raise
    except ValueError as error:
        advice = "For names, give each its number there, under the header: id,name"
        warnings.warn(f"The labels stay numbers. {error} {advice}.", stacklevel=2)
        return images
    if all(map(str.isdecimal, names.values())):
        return images
    new = {number: names[int(number)] for number in numbers}
    images = replace(images, kind=f"{images.kind}, named by {file.name}")
    if options.multilabel:
        return relabelled(images, {label: str(TagSet.of(label).renamed(new)) for label in labels})
    return replace(relabelled(images, new), class_numbers={name: n for n, name in new.items()})
