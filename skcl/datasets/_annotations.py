"""The exports of labelling tools, where they give a label to a whole image."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from skcl._core import Record, some_of
from skcl.datasets._columns import LABEL_HEADERS, read_table
from skcl.datasets._imageset import Item
from skcl.datasets._labels import SEVERAL, without_point
from skcl.datasets._names import split_in
from skcl.datasets._rows import LABEL_OPTION, Listing, NoLabels, Options
from skcl.datasets._tables import plain_header, table_of_objects
from skcl.datasets._tag_lists import UNKNOWN, tag_label

TOOLS = ("Label Studio's", "FiftyOne's", "COCO's", "CVAT's")  # how the kind of each export starts


def _regions(path: Path, tool: str) -> ValueError:
    return ValueError(
        f"{path} has {tool}'s annotations of regions, such as boxes, and skcl needs one label for "
        "a whole image. Crop the regions into class folders, or write a CSV file: path,label."
    )


def _label(path: Path, file: str, labels: list[str], options: Options) -> str:
    """Return the one label for all that the export `path` says of an image."""
    place = f"{path}, image {file!r}"
    if not options.labelled:
        return ""
    if options.multilabel:
        return tag_label(labels, place)
    if len(set(labels)) > 1:
        raise ValueError(f"{place}: {SEVERAL}.")
    return labels[0].strip() if labels else ""


def _choices(annotation: Record) -> dict[str, list[str]]:
    """Return the answers to each question. Of a taxonomy, an answer is the end of its branch."""
    answers = defaultdict(list)
    for result in annotation.get("result", ()):
        value = result.get("value", {})
        if "x" in value:  # it is about a region
            continue
        chosen = [*value.get("choices", ()), *(branch[-1] for branch in value.get("taxonomy", ()))]
        for answer in chosen:
            answers[result["from_name"]].append(answer)
    return answers


def _counted_annotations(task: Record) -> list[Record]:
    """Leave out those that were skipped, and all but the ground truth if the task has one."""
    made = task.get("annotations") or task.get("completions") or []
    made = [annotation for annotation in made if not annotation.get("was_cancelled")]
    return [annotation for annotation in made if annotation.get("ground_truth")] or made


def _agreed_tags(answers: list[set[str]]) -> tuple[str, ...]:
    """Join the answers to one task. A tag on which they differ is unknown."""
    if not answers:
        return (UNKNOWN,)
    agreed = set.intersection(*answers)
    return (*sorted(agreed), *(tag + UNKNOWN for tag in sorted(set.union(*answers) - agreed)))


def read_label_studio(path: Path, tasks: list[Record], options: Options) -> Listing:
    """Read the full JSON export. Each different answer of a task is a row; predictions are none."""
    made = [_counted_annotations(task) for task in tasks]
    answers = [list(map(_choices, annotations)) for annotations in made]
    questions = sorted({question for some in answers for answer in some for question in answer})
    wanted = plain_header(options.label_column or "")
    named = [question for question in questions if wanted in ("", plain_header(question))]
    if options.labelled and len(named) != 1:
        if questions:
            raise ValueError(
                f"{path} has the answers to {some_of(questions)}. Name one with {LABEL_OPTION}."
            )
        if any(annotation.get("result") for annotations in made for annotation in annotations):
            raise _regions(path, "Label Studio")
        raise NoLabels(f"No task in {path} has an annotation of Label Studio's.")
    question, objects = next(iter(named), ""), []
    for number, (task, some) in enumerate(zip(tasks, answers, strict=True), 1):
        chosen = dict.fromkeys(tuple(answer[question]) for answer in some if question in answer)
        if options.multilabel:
            chosen = {_agreed_tags([set(answer.get(question, ())) for answer in some]): None}
        # What was imported with a task may have a label of its own, which is not the annotation.
        data = {k: v for k, v in task["data"].items() if plain_header(k) not in LABEL_HEADERS}
        objects += [(number, data | {"label": list(labels)}) for labels in chosen or [()]]
    table = table_of_objects(path, objects, "task")
    listing = read_table(table, replace(options, label_column=options.label_column and "label"), "")
    return replace(listing, kind=f"Label Studio's JSON, with labels in {question!r}")


def read_fiftyone(path: Path, content: Record, options: Options) -> Listing:
    """Read ``labels.json``, which maps the name of each image to a label or its number."""
    classes, items = content.get("classes") or [], []
    numbered = {str(number): name for number, name in enumerate(classes)}
    for file, value in content["labels"].items():
        given = value if isinstance(value, list) else [value]
        if any(isinstance(one, dict) and "bounding_box" in one for one in given):
            raise _regions(path, "FiftyOne")
        given = [one["label"] if isinstance(one, dict) else one for one in given]
        labels = [without_point(str(one)) for one in given if one is not None]
        if classes:
            labels = [str(v if v in classes and v in given else numbered[v]) for v in labels]
        label = "" if value is None else _label(path, file, labels, options)
        items.append(Item(file, label))
    return Listing(items, "FiftyOne's JSON")


def read_coco(path: Path, content: Record, options: Options) -> Listing:
    """Read annotations that have a category and no region, as iNaturalist's have."""
    names, labels = {one["id"]: one["name"] for one in content["categories"]}, defaultdict(list)
    for annotation in content["annotations"] if options.labelled else ():
        if any(map(annotation.get, ("bbox", "segmentation"))) or "segments_info" in annotation:
            raise _regions(path, "COCO")
        labels[annotation["image_id"]].append(str(names[annotation["category_id"]]))
    items = []
    for image in content["images"]:
        file = image["file_name"]
        items.append(Item(file, _label(path, file, labels[image["id"]], options)))
    return Listing(items, "COCO's JSON")


def parse_xml(path: Path, encoding: str | None) -> ElementTree.Element:
    """XML names its own encoding."""
    try:
        return ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(f"{path} is not valid XML: {error}.") from error


def is_cvat(top: ElementTree.Element) -> bool:
    return top.tag == "annotations" and top.find("image[@name]") is not None


def read_cvat(path: Path, top: ElementTree.Element, options: Options) -> Listing:
    """Read the tags of "CVAT for images"."""
    if options.labelled and top.find("image/tag") is None and top.find("image/*") is not None:
        raise _regions(path, "CVAT")
    items = []
    for image in top.findall("image[@name]"):
        file, subset = image.attrib["name"], image.get("subset", "")
        # A project's export has a folder for each subset, and these may use the same names.
        if os.path.isfile(path.parent / "images" / subset / file) and options.root is None:
            file = os.path.join("images", subset, file)
        labels = [tag.get("label", "") for tag in image.findall("tag")]
        items.append(Item(file, _label(path, file, labels, options), split=split_in(subset)))
    return Listing(items, "CVAT's XML")
