"""Label files as other tools write them."""

import json

import pytest

from skcl import RAILDual, save
from skcl.datasets import load_images, load_list_file
from tests.helpers import write_picture

OAK_AND_ELM = {"train/a.png": "oak", "train/b.png": "elm"}


@pytest.fixture
def read(tmp_path):
    for name in OAK_AND_ELM:
        write_picture(tmp_path / name)

    def read(name, content, source=None, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        read.images = images = load_images(
            tmp_path / (name if source is None else source), **options
        )
        paths = [path.removeprefix(f"{tmp_path}/") for path in images.paths.tolist()]
        return dict(zip(paths, images.labels.tolist(), strict=True))

    return read


def json_lines(folder=""):
    rows = [(f"{folder}a.png", "oak"), (f"{folder}b.png", "elm")]
    return "\n".join(json.dumps({"file_name": file, "label": label}) for file, label in rows)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.csv", "file_name,label\ntrain/a.png,oak\ntrain/b.png,elm\n"),
        ("metadata.jsonl", json_lines("train/")),
        ("train/metadata.csv", "file_name,label\na.png,oak\nb.png,elm\n"),
        ("train/metadata.jsonl", json_lines()),
        ("train/_classes.csv", "filename, elm, oak\na.png, 0, 1\nb.png, 1, 0\n"),
    ],
)
def test_a_folder_that_carries_its_labels(read, name, content):
    assert read(name, content, source=".") == OAK_AND_ELM
    assert read.images.splits.tolist() == ["train", "train"]
    assert name in read.images.kind


@pytest.mark.parametrize(
    "content",
    [
        "id,label\na,oak\nb,elm\n",
        "id,breed\na,oak\nb,elm\n",
        "image_id,label\na.png,oak\nb.png,elm\n",
        "train/a.png,oak\ntrain/b.png,elm\n",
        "oak;train\\a.png\r\nelm;train\\b.png\r\n",
        "a,oak\nb,elm\n",
        "annotator,choice,id,image\n1,oak,7,/data/upload/1/0a1b2c3d-a.png\n"
        "1,elm,8,/data/local-files/?d=x/b.png\n",
    ],
)
def test_manifests_of_other_tools(read, content):
    assert read("labels.csv", content) == OAK_AND_ELM


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("l.csv", "filename,elm,oak\na.png,0,1\nb.png,1,1\n"),
        ("l.csv", 'image,choice\na.png,oak\nb.png,"{""choices"": [""oak"", ""elm""]}"\n'),
        ("l.jsonl", '\n{"file": "a.png", "label": "oak"}\n{"file": "b.png", "label": [1, 2]}'),
    ],
)
def test_several_labels_are_refused_by_line(read, name, content):
    with pytest.raises(ValueError, match="line 3: the image has several labels"):
        read(name, content)


def test_a_cell_that_is_neither_0_nor_1_is_named(read):
    with pytest.raises(ValueError, match="line 3: 'n/a' is neither"):
        read("l.csv", "filename,elm,oak\na.png,0,1.0E+0\nb.png,n/a,0\n")


def test_what_could_be_read_two_ways_names_its_option(read, tmp_path):
    two_columns = "path,genus,age\ntrain/a.png,oak,3\ntrain/b.png,elm,9\n"
    with pytest.raises(ValueError, match="--label-column"):
        read("l.csv", two_columns)
    assert read("l.csv", two_columns, label_column="Genus") == OAK_AND_ELM

    for name in ("a.png", "b.png"):
        write_picture(tmp_path / "test" / name)
    ids = "id,label\na,oak\nb,elm\n"
    assert read("trainLabels.csv", ids) == OAK_AND_ELM
    with pytest.raises(ValueError, match="--image-root"):
        read("l.csv", ids)
    assert read("l.csv", ids, root=tmp_path / "train") == OAK_AND_ELM


def test_rows_without_a_label_are_counted(read):
    with pytest.warns(UserWarning, match="Left out 1 row of"):
        assert read("l.csv", "path,label\na.png,oak\ngone.png,\n") == {"train/a.png": "oak"}


def test_a_lines_label_does_not_depend_on_the_others(tmp_path):
    lines = ["2020/a.png 3", "2021/b.png 4", "2021/c.png 5"]
    for count in (1, 2, 3):
        (tmp_path / "all.txt").write_text("\n".join(lines[:count]))
        assert load_list_file(tmp_path / "all.txt").labels.tolist() == ["3", "4", "5"][:count]


def test_a_model_is_not_images(tmp_path):
    save(RAILDual(), tmp_path / "shop.skcl")
    with pytest.raises(ValueError, match="skcl score"):
        load_images(tmp_path / "shop.skcl")


def test_a_missing_image_is_not_taken_from_the_other_split(read, tmp_path):
    for name in "abc":
        write_picture(tmp_path / "test" / f"{name}.png")
    with pytest.raises(FileNotFoundError, match="/c'"):
        read("train.csv", "id,label\na,oak\nb,elm\nc,ash\n")


def test_label_studio_keeps_folders_apart(read, tmp_path):
    for name in ("test/a.png", "0a1b2c3d-c.png"):
        write_picture(tmp_path / name)
    content = "image,choice\n/data/local-files/?d=x/train/a.png,oak\n"
    content += "/data/local-files/?d=test%2Fa.png,elm\n/data/upload/1/0a1b2c3d-c.png,ash\n"
    assert list(read("l.csv", content)) == ["train/a.png", "test/a.png", "0a1b2c3d-c.png"]
    with pytest.raises(ValueError, match="both lead to"):
        read("l.csv", content, root=tmp_path / "train")


def test_roboflows_classes_may_have_any_name(read):
    content = "filename, ID, label, Unlabeled\na.png, 1, 0, 0\nb.png, 0, 1, 0\nc.png, 0, 0, 1\n"
    with pytest.warns(UserWarning, match="Left out 1 image"):
        assert list(read("train/_classes.csv", content, source=".").values()) == ["ID", "label"]


@pytest.mark.parametrize("cell", ["\"['oak', 'elm']\"", "oak elm"])
def test_lists_of_labels_in_one_cell(read, cell):
    with pytest.raises(ValueError, match="line 4: the image has several labels"):
        read("l.csv", f"image,labels\na.png,oak\nb.png,elm\na.png,{cell}\n")


def test_a_label_file_beside_class_folders(tmp_path):
    for name in ("cat/a.png", "dog/b.png"):
        write_picture(tmp_path / name)

    def labels(content, **options):
        (tmp_path / "metadata.csv").write_text(content)
        return load_images(tmp_path, **options).labels.tolist()

    assert labels("id,photographer\na,Ann\n") == ["cat", "dog"]
    assert labels("file_name,label\ncat/a.png,cat\n") == ["cat", "dog"]
    with pytest.raises(ValueError, match="--layout"):
        labels("file_name,category\ncat/a.png,indoor\n")
    with pytest.warns(UserWarning, match="--layout"):
        assert labels("file_name,label\ncat/a.png,in\ndog/b.png,out\n") == ["in", "out"]
    with pytest.raises(ValueError, match="no header 'lable'"):
        labels("file_name,label\ncat/a.png,in\n", label_column="lable")
