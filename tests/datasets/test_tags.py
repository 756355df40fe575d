"""Sources that give an image several tags."""

import json
from pathlib import Path

import pandas as pd
import pytest

from skcl.datasets import load_images
from tests.helpers import write_picture

TAGS = {"a.png": ["miner", "rust"], "b.png": ["rust"], "c.png": [], "d.png": ["miner"]}
EXPECTED = [("a.png", "miner;rust"), ("b.png", "rust"), ("c.png", "none"), ("d.png", "miner")]


@pytest.fixture
def read(tmp_path):
    for seed, name in enumerate(TAGS):
        write_picture(tmp_path / name, seed=seed)

    def read_file(content, name="labels.csv", **options):
        if content is not None:
            text = content if isinstance(content, str) else json.dumps(content)
            (tmp_path / name).write_text(text, encoding="utf-8")
        read_file.images = images = load_images(tmp_path / name, **{"multilabel": True} | options)
        return [(Path(p).name, v) for p, v in zip(images.paths, images.labels, strict=True)]

    return read_file


def table(header, *cells):
    return "\n".join([header, *(f"{name},{cell}" for name, cell in zip(TAGS, cells, strict=True))])


@pytest.mark.parametrize(
    "text",
    [
        table("path,tags", "rust;miner", "rust", "", "miner"),
        table("path,label", " rust | miner;", "rust;rust", "None", "miner"),
        table("path,labels", '"rust, miner"', "rust", "", "miner"),
        table("path,labels", "rust miner", "rust", "", "miner"),
        table("path,labels", "\"['rust', 'miner']\"", "['rust']", "[]", "['miner']"),
        table("path,stresses,severity", "rust;miner,2", "rust,1", ",0", "miner,1"),
        table("path,labels", '"[rust, miner]"', "[rust]", "set()", "{miner}"),
        table("path,labels", '"rust, miner"', "rust;", "-", "miner"),
        table("path,rust,miner,checked by,Unnamed: 4,reviewed", "✓,✓,,,yes", "✓,,,,no", ",", ",✓"),
        table("path,rust,miner", "WAHR,WAHR", "WAHR,FALSCH", "FALSCH,FALSCH", "FALSCH,WAHR"),
        table("path,tag1,tag2", "rust,miner", "rust,", ",", ",miner"),
        table("path,rust,miner", "1,1", "1,0", "0,0", "0,1"),
        table("path,rust?,miner,notes", "x,X,", "x,,", ",,", ",x,"),
        table("path,rust,miner,age", "TRUE,1.0,31", "yes,0.0,40", "no,0,27", "false,1,55"),
        table("path,rust,miner", "1,1", "1,-1", "-1.0,-1", "-1,1"),
        "\ufeffpath;rust;miner\r\na.png;1;1\r\nb.png;1;0\r\nc.png;0;0\r\nd.png;0;1\r\n",
        "a.png,rust,miner\nb.png,rust\nc.png\nd.png,miner\n",
    ],
)
def test_tables(read, text, tmp_path):
    assert read(text) == EXPECTED
    assert load_images(tmp_path, multilabel=True).labels.tolist() == [v for _, v in EXPECTED]


def label_studio_task(name, *answers):
    results = ([{"from_name": "q", "value": {"choices": some}}] if some else [] for some in answers)
    return {"data": {"image": name}, "annotations": [{"result": result} for result in results]}


EXPORTS = {
    "objects.json": [{"path": name, "labels": tags} for name, tags in TAGS.items()],
    "by_path.json": TAGS,
    "studio.json": [label_studio_task(name, tags) for name, tags in TAGS.items()],
    "fiftyone.json": {"classes": None, "labels": TAGS},
    "coco.json": {
        "images": [{"id": name, "file_name": name} for name in TAGS],
        "categories": [{"id": tag, "name": tag} for tag in ("rust", "miner")],
        "annotations": [{"image_id": n, "category_id": t} for n in TAGS for t in TAGS[n]],
    },
    "cvat.xml": "<annotations>"
    + "".join(
        f'<image name="{name}">' + "".join(f'<tag label="{t}"/>' for t in tags) + "</image>"
        for name, tags in TAGS.items()
    )
    + "</annotations>",
    "_classes.csv": table("filename, miner, rust", " 1, 1", " 0, 1", " 0, 0", " 1, 0"),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_exports_are_read_with_the_option_and_name_it_without(read, name):
    assert read(EXPORTS[name], name) == EXPECTED
    with pytest.raises(ValueError, match=r"several labels.*--multilabel"):
        read(EXPORTS[name], name, multilabel=False)


def test_parquet_and_workbooks(read, tmp_path):
    pd.DataFrame({"path": list(TAGS), "labels": TAGS.values()}).to_parquet(tmp_path / "x.parquet")
    assert read(None, "x.parquet") == EXPECTED
    flags = {tag: [tag in some for some in TAGS.values()] for tag in ("rust", "miner")}
    pd.DataFrame({"path": list(TAGS), **flags}).to_excel(tmp_path / "x.xlsx", index=False)
    assert read(None, "x.xlsx") == EXPECTED


def test_unknown_is_a_question_mark(read):
    with pytest.warns(UserWarning, match="Left out 1 row"):
        assert read(table("path,tags", "rust;miner?", "rust ?", "?", "")) == [
            ("a.png", "rust;miner?"),
            ("b.png", "rust?"),
            ("d.png", "none"),
        ]
    assert read.images.looked_for is None
    with pytest.warns(UserWarning, match="Left out 1 row|empty cell is taken as no") as warned:
        labels = dict(read(table("path,rust,miner", "1,?", "NA,0", "?,?", ",1")))
    assert len(warned) == 2
    assert labels == {"a.png": "rust;miner?", "b.png": "rust?", "d.png": "miner"}
    assert set(read.images.looked_for) == {"rust;miner"}


def test_a_tag_on_which_annotations_differ_is_unknown(read):
    tasks = [label_studio_task("a.png", ["rust", "miner"], ["rust"]), label_studio_task("b.png")]
    with pytest.warns(UserWarning, match="Left out 1 row"):
        assert read(tasks, "studio.json") == [("a.png", "rust;miner?")]


def test_a_row_for_each_annotation_may_have_names_with_spaces_and_may_say_no(read):
    rows = "path,label\na.png,leaf rust\na.png,leaf miner\nb.png,leaf rust\n"
    assert read(rows) == [("a.png", "leaf rust"), ("a.png", "leaf miner"), ("b.png", "leaf rust")]
    assert read("path,label,present\na.png,rust,1\na.png,miner,0\n") == [
        ("a.png", "rust"),
        ("a.png", "none"),
    ]
    assert read.images.looked_for.tolist() == ["rust", "miner"]


@pytest.mark.parametrize("verdict", ["0", "1"])
def test_a_column_of_verdicts_counts_whatever_it_holds(read, verdict):
    with pytest.warns(UserWarning, match="Left out 1 row"):
        labels = read(f"path,tag,present\na.png,rust,{verdict}\nb.png,rust,?\n")
    assert labels == [("a.png", "rust" if verdict == "1" else "none")]
    assert read.images.looked_for.tolist() == ["rust"]


def test_a_named_column_of_flags_is_one_tag(read):
    text = table("path,rust,miner", "1,1", "1,0", "0,0", "0,1")
    assert [v for _, v in read(text, label_column="miner")] == ["miner", "none", "none", "miner"]
    assert set(read.images.looked_for) == {"miner"}


def test_each_cell_is_parted_by_the_tags_that_stand_alone(read):
    text = table("path,tags", "rust miner", "rust", "late blight", "miner")
    assert [v for _, v in read(text)] == ["miner;rust", "rust", "late blight", "miner"]
    text = table("path,tags", "rust miner", "", "", "")
    assert read(text, known_tags=["rust", "miner"])[0] == ("a.png", "miner;rust")


def test_what_nobody_answered_is_not_taken_as_no_tag(read):
    objects = [{"path": "a.png", "tags": []}, {"path": "b.png", "tags": None}, {"path": "c.png"}]
    with pytest.warns(UserWarning, match="Left out 2 rows"):
        assert read(objects, "labels.json") == [("a.png", "none")]
    rows = "image,choice,annotation_id\na.png,rust,1\na.png,miner,2\nb.png,,3\nc.png,,\n"
    with pytest.warns(UserWarning, match="Left out 1 row"):
        assert read(rows) == [("a.png", "rust"), ("a.png", "miner"), ("b.png", "none")]
    assert read.images.looked_for.tolist() == ["miner;rust", "miner;rust", ""]


def test_numbers_take_their_names_from_a_file_of_classes(read, tmp_path):
    (tmp_path / "classes.csv").write_text("id,name\n0,rust\n1,miner\n")
    assert read(table("path,labels", "0 1", "0", "", "1.0")) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table("path,tags", "", "", "", ""), "For no tag at all, write none"),
        (table("path,tags", "leaf rust", "leaf miner", "", ""), "line 2: 'leaf rust' may be one"),
        (table("path,rust,miner", "1,0", "1,0", "1,2", "0,1"), "line 4: '2' is not 1, 0, or"),
        (table("path,rust,miner", "1,0", "1,-1", "1,0", "0,1"), "line 3: '-1' is not 1, 0, or"),
        (table("path,rust,miner", "1?,0", "maybe,0", "1,1", "0,1"), r"line 2: '1\?' is not 1"),
        (table("path,tags", "rust;", '"rust, hail"', "", ""), "line 3: 'rust, hail' may be one"),
        (table("path,tags", *['"[0, 1, 1]"'] * 4), "lists of 0 and 1"),
        (table("path,tags", "rust;miner??", "", "", ""), "line 2: 'miner\\?' cannot name a tag"),
    ],
)
def test_what_is_unclear_is_refused(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)
