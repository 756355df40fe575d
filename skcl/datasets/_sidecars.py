"""Files that each belong to one image, as ``a.txt`` and ``a.png.json`` do beside ``a.png``.

They are mostly captions, boxes or a camera's notes, and are not read. But a few are looked at,
since labels in them may show that the folders around the images are no classes.
"""

import json
import os
import random
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from skcl._core import some_of
from skcl.datasets._imageset import Item
from skcl.datasets._text import read_text

_SAMPLE = 200


def not_read(sidecar: Path) -> str:
    return (
        f"skcl reads no file that is named after one image, as {sidecar} is. If such files have "
        "the labels, write those as one CSV file: path,label."
    )


def _label_in(file: Path) -> str:
    """Return the whole image's label: under ``label`` or ``class``, or LabelMe's one flag."""
    try:
        content = json.loads(read_text(file, errors="replace"))
        flags = [name for name, on in dict(content.get("flags") or {}).items() if on is True]
        label = content.get("class", content.get("label", flags[0] if len(flags) == 1 else ""))
    except (ValueError, OSError, AttributeError, TypeError, RecursionError):
        return ""
    return str(label) if isinstance(label, str | int) and label != "__ignore__" else ""


def contradiction(sidecars: Sequence[Path], images: Sequence[Item]) -> str:
    """Describe a class whose images have several other labels in JSON files, if most have one."""
    files = [file for file in sidecars if file.suffix.lower() == ".json"]
    sample = random.Random(0).sample(files, min(len(files), _SAMPLE))
    said = {file: label for file in sample if (label := _label_in(file))}
    if 2 * len(said) <= len(sample):
        return ""
    by_name, labels = defaultdict(list), defaultdict(set)
    for image in images:
        by_name[Path(image.path).stem].append(image)
    for file, label in said.items():
        named = by_name[file.stem] or by_name[Path(file.stem).stem]
        beside = [v for v in named if os.path.dirname(v.path) == os.path.normpath(file.parent)]
        if len(classes := {image.label for image in beside or named}) == 1:
            labels[classes.pop()].add(label.casefold())
    for folder, found in sorted(labels.items()):
        if len(found) > 1 and folder.casefold() not in found:
            return f"JSON files give the images in {folder!r} the labels {some_of(sorted(found))}."
    return ""
