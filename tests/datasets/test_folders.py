import unicodedata

import pytest

from skcl.datasets import load_images
from tests.helpers import write_picture


def tree(root, *names):
    for name in names:
        write_picture(root / name)
    return root


def described(images):
    return list(
        zip(images.domains.tolist(), images.splits.tolist(), images.labels.tolist(), strict=True)
    )


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["cat/1.JPG", "sea lion/1"], [("", "", "cat"), ("", "", "sea lion")]),
        (["a/cat/1.png", "b/dog/1.png"], [("a", "", "cat"), ("b", "", "dog")]),
        (["a/Test/cat/1.png", "a/train/dog/1.png"], [("a", "test", "cat"), ("a", "train", "dog")]),
        (["a/images/cat/1.png", "b/dog/1.png"], [("a", "", "cat"), ("b", "", "dog")]),
        (["car/1.png", "train/1.png"], [("", "", "car"), ("", "", "train")]),
        (["a/car/1.png", "a/train/1.png"], [("a", "", "car"), ("a", "", "train")]),
        (["a/car/1.png", "b/train/1.png"], [("a", "", "car"), ("b", "", "train")]),
    ],
)
def test_layouts(tmp_path, names, expected):
    assert described(load_images(tree(tmp_path, *names))) == expected


@pytest.mark.parametrize(
    ("names", "layout", "first"),
    [
        (["test/cat/1.png", "train/cat/1.png"], "split/class", ("", "test", "cat")),
        (["cat/test/1.png", "cat/train/1.png"], "class/split", ("", "test", "cat")),
        (["cat/images/1.png"], "class", ("", "", "cat")),
        (["cat/1.png", "dog/2020/1.png"], "class", ("", "", "cat")),
        (["a/b/cat/1.png"], "domain/*/class", ("a", "", "cat")),
    ],
)
def test_unclear_layout_names_the_option(tmp_path, names, layout, first):
    with pytest.raises(ValueError, match="--layout"):
        load_images(tree(tmp_path, *names))
    assert described(load_images(tmp_path, layout=layout))[0] == first


def test_litter_is_ignored_and_other_files_are_named(tmp_path):
    litter = "cat/.DS_Store", "cat/._1.jpg", "cat/Thumbs.db", "__MACOSX/cat/1.jpg", "README.md"
    tree(tmp_path, "cat/1.jpg", "cat/.ipynb_checkpoints/1.jpg", *litter)
    (tmp_path / "cat" / "loop").symlink_to(tmp_path)
    (tmp_path / "cat" / "clip.mov").write_bytes(b"film")
    with pytest.warns(UserWarning, match=r"clip\.mov"):
        assert len(load_images(tmp_path)) == 1


def test_accents_make_one_class(tmp_path):
    tree(tmp_path, "a/café/1.png", unicodedata.normalize("NFD", "b/café/1.png"))
    assert load_images(tmp_path).labels.tolist() == ["café"] * 2


def test_unreadable_images_are_listed_or_skipped_on_request(tmp_path):
    tree(tmp_path, "cat/1.png")
    (tmp_path / "cat" / "2.heic").write_bytes(b"no")
    assert len(load_images(tmp_path)) == 2
    images = load_images(tmp_path, skip_unreadable=True)
    assert len(images) == len(images.skipped) == 1
    assert "2.heic" in images.skipped[0]


def test_nothing_to_read(tmp_path):
    with pytest.raises(ValueError, match="no images"):
        load_images(tmp_path)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        load_images(tmp_path / "nowhere")
    with pytest.raises(ValueError, match="no class folder"):
        load_images(tree(tmp_path, "1.png"))
    assert len(load_images(tmp_path, labelled=False)) == 1


@pytest.mark.parametrize("name", ["#recycle", "@eaDir", "$RECYCLE.BIN", "lost+found"])
def test_a_file_servers_folders_are_passed_over(tmp_path, name):
    tree(tmp_path, "oak/1.png", "elm/1.png", f"{name}/1.png", f"oak/{name}/1.png")
    assert load_images(tmp_path).labels.tolist() == ["elm", "oak"]


def test_links_count_no_image_twice(tmp_path):
    root = tree(tmp_path / "in", "oak/1.png", "elm/1.png")
    for link, target in [("oak/me", "me"), ("oak/up", ".."), ("oak/top", "../.."), ("ash", "elm")]:
        (root / link).symlink_to(target)
    (root / "yew").symlink_to(tree(tmp_path / "elsewhere", "1.png"))
    assert load_images(root).labels.tolist() == ["elm", "oak", "yew"]


@pytest.mark.parametrize("names", [("train/a.png", "test/b.png"), ("images/a.png",)])
def test_splits_and_containers_are_not_classes(tmp_path, names):
    with pytest.raises(ValueError, match="does not look like a class"):
        load_images(tree(tmp_path, *names))
    assert len(load_images(tmp_path, layout="class")) == len(names)


def test_a_level_with_one_name_everywhere(tmp_path):
    images = load_images(tree(tmp_path, "oak/images/a.png", "elm/images/b.png"))
    assert described(images) == [("", "", "elm"), ("", "", "oak")]


def test_depth_is_limited(tmp_path):
    assert len(load_images(tree(tmp_path, "a/" * 64 + "1.png"), layout="class")) == 1
    with pytest.raises(ValueError, match="more than 64 deep"):
        load_images(tree(tmp_path, "a/" * 65 + "1.png"), layout="class")
