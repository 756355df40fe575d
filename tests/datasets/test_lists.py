import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skcl.datasets import load_coop_split, load_images, load_list_file
from tests.helpers import write_picture

CLEAN = "path,label,domain,split\nimg/a.png,007,día,train\nimg/b c.png,NA,día,test\n"


@pytest.fixture
def read(tmp_path):
    for name in ("a.png", "b c.png"):
        write_picture(tmp_path / "img" / name)

    def read(content):
        (tmp_path / "list.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        images = load_images(tmp_path / "list.csv")
        paths = [path.removeprefix(f"{tmp_path}/") for path in images.paths.tolist()]
        return list(zip(paths, images.labels, images.domains, images.splits, strict=True))

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        'Images, "week 3\n\n' + CLEAN,
        CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("path,label", " PATH , Label").replace("train", "Train"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("007", '"007"').replace("\n", ",,\n"),
    ],
)
def test_manifest_variants_read_as_the_clean_file(read, content):
    assert read(content) == [
        ("img/a.png", "007", "día", "train"),
        ("img/b c.png", "NA", "día", "test"),
    ]


def test_title_is_not_taken_for_a_path_column(read, tmp_path):
    assert len(read("Image, with its class name\n" + CLEAN)) == 2
    assert len(load_images(tmp_path / "list.csv", labelled=False)) == 2


def test_no_break_space_makes_no_second_class(read):
    rows = read("path,label\nimg/a.png,sea lion\nimg/b c.png,sea\N{NO-BREAK SPACE}lion\n")
    assert [row[1] for row in rows] == ["sea lion"] * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("where,what\nhere,cat\n", "no header"),
        ("path,label\n", "no images"),
        ("path,label\nimg/a.png,\n", "line 2: the label is empty"),
        ("path,label\nimg/a.png,cat, small\n", "line 2: more cells"),
        ("path,label,\nimg/a.png,cat, small\n", "line 2: more cells"),
        ('path,label\nimg/a.png,"cat\nimg/a.png,dog\n', "line 3"),
        ("path,label,split\nimg/a.png,cat,later\n", "'later'"),
        ("path,label,label\nimg/a.png,cat,dog\n", "two label columns"),
        ("path,label\nimg/gone.png,cat\n", r"gone\.png"),
        (b"PK\x03\x04\0\0", "not a text file"),
    ],
)
def test_bad_manifest_is_explained(read, content, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        read(content)


@settings(max_examples=300)
@given(
    st.integers(0, len(CLEAN)),
    st.integers(0, 5),
    st.binary(max_size=3) | st.sampled_from([b'"', b",", b"\n", b";"]),
)
def test_damaged_manifest_is_read_as_written_or_refused(read, start, cut, inserted):
    clean = CLEAN.encode()
    damaged = clean[:start] + inserted + clean[start + cut :]
    try:
        rows = read(damaged)
    except (ValueError, FileNotFoundError) as error:
        refusal = str(error)
    else:
        refusal = None
        assert {"007", "NA"} & {row[1] for row in rows} or len(rows) == 1
        for path, label, _, _ in rows:
            assert path.endswith(("/a.png", "/b c.png"))
            assert (
                label.encode("ascii", "ignore").strip(b'"')
                in damaged.decode("ascii", "ignore").encode()
            )
    assert refusal is None or "list.csv" in refusal


@pytest.mark.parametrize("folder", ["images", "101_ObjectCategories", "UCF-101-midframes", "."])
def test_coop_split(tmp_path, folder):
    content = {
        "train": [["Faces/1.jpg", 0, "face"], ["bird/1.jpg", 1, "crane"]],
        "val": [["machine/1.jpg", 2, "crane"]],
        "test": [["Faces/2.jpg", 0, "face"]],
    }
    root = tmp_path / "caltech-101"
    paths = [
        str(write_picture(root / folder / row[0])) for rows in content.values() for row in rows
    ]
    (root / "split_zhou_Caltech101.json").write_text(json.dumps(content))
    for source in (root / "split_zhou_Caltech101.json", root, tmp_path):
        images = load_images(source)
        assert images.paths.tolist() == paths
        assert images.labels.tolist() == ["face", "crane (1)", "crane (2)", "face"]
        assert images.splits.tolist() == ["train", "train", "val", "test"]
        assert set(images.domains) == {"caltech-101"}


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", '{"train": [["a", "b"]]}', '{"x": [["a", 0, "b"]]}', "[" * 9999]
)
def test_bad_coop_split(tmp_path, text):
    (tmp_path / "split.json").write_text(text)
    with pytest.raises(ValueError, match=r"not a CoOp split|not valid JSON"):
        load_coop_split(tmp_path / "split.json")


@pytest.mark.parametrize("where", [".", "splits"])
def test_domainnet_lists(tmp_path, where):
    lists = {
        "real_train": ["real/ant/1.jpg 0", "real/ice cream/1.jpg 1"],
        "real_test": ["real/ice cream/2.jpg 1"],
        "sketch_train": ["sketch/ice cream/1.jpg 1"],
    }
    (tmp_path / where).mkdir(exist_ok=True)
    for name, lines in lists.items():
        (tmp_path / where / f"{name}.txt").write_text("\r\n".join(lines) + "\n\n")
        for line in lines:
            write_picture(tmp_path / line[:-2])
    images = load_images(tmp_path)
    assert images.labels.tolist() == ["ant", "ice cream", "ice cream", "ice cream"]
    assert images.domains.tolist() == ["real", "real", "real", "sketch"]
    assert images.splits.tolist() == ["train", "train", "test", "train"]
    assert load_images(tmp_path / where / "real_test.txt").paths == images.paths[2]


def test_list_keeps_numbers_if_folders_are_not_classes(tmp_path):
    (tmp_path / "all.txt").write_text("img/a.png 3\nimg/b.png 10\n")
    assert load_list_file(tmp_path / "all.txt").labels.tolist() == ["3", "10"]
    (tmp_path / "all.txt").write_text("img/a.png 3\nimg/b.png\n")
    with pytest.raises(ValueError, match="line 2"):
        load_list_file(tmp_path / "all.txt")


def test_one_endless_label_is_refused_before_every_row_takes_its_room(tmp_path):
    write_picture(tmp_path / "a.png")
    rows = ["path,label", "a.png," + "x" * 100_000]
    (tmp_path / "labels.csv").write_text("\n".join([*rows, "a.png,elm"]))
    assert len(load_images(tmp_path / "labels.csv").labels[0]) == 100_000
    (tmp_path / "labels.csv").write_text("\n".join([*rows, *["a.png,elm"] * 500]))
    with pytest.raises(ValueError, match="100,000 characters"):
        load_images(tmp_path / "labels.csv")
