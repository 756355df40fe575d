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
        (
            ["test/cat/1.png", "train/cat/1.png", "web/cat/1.png"],
            "domain/class",
            ("test", "", "cat"),
        ),
        (
            ["train/Fruit/Apple/Gala/1.png", "train/Fruit/Kiwi/1.png"],
            "split/.../class",
            ("", "train", "Gala"),
        ),
        (["Fruit/Apple/Gala/1.png", "Fruit/Kiwi/1.png"], "domain/.../class", ("Fruit", "", "Gala")),
        (["cat/1.png", "dog/1.png", "test1/1.png"], "class", ("", "", "cat")),
        (["pets/cat/1.png", "pets_test/dog/1.png"], "domain/class", ("pets", "", "cat")),
        (["train/cat/1.png", "unseen/dog/1.png"], "domain/class", ("train", "", "cat")),
        (["a/cat/1.png", "b/cat/1.png"], "domain/class", ("a", "", "cat")),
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
    with pytest.raises(ValueError, match=r"no class folder.*labelled=False"):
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


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train", "test"),
        ("train_images", "test_images"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("train2017", "test1"),
        ("Training Data", "TestingSet"),
        ("trainval", "testset"),
        ("cars_train/images", "cars_test/images"),
    ],
)
def test_splits_under_other_names(tmp_path, train, test):
    flat = tree(tmp_path / "flat", f"{train}/a.png", f"{test}/b.png")
    with pytest.raises(ValueError, match="--layout"):
        load_images(flat)
    root = tree(tmp_path / "in", f"{train}/oak/a.png", f"{train}/elm/b.png", f"{test}/oak/c.png")
    expected = [("", "test", "oak"), ("", "train", "elm"), ("", "train", "oak")]
    assert sorted(described(load_images(root))) == expected


@pytest.mark.parametrize(
    "classes",
    [
        ["test tube", "bullet train", "oak"],
        ["train", "train station", "test_card"],
        ["valid", "invalid"],
        ["training", "match"],
        ["dev", "ops"],
        ["contest", "trainer", "valley"],
        ["raw", "cooked"],
    ],
)
def test_classes_that_only_sound_like_splits(tmp_path, classes):
    for above, split in (("", ""), ("train/", "train")):
        root = tree(tmp_path / f"in{split}", *(f"{above}{name}/1.png" for name in classes))
        if classes[0] == "train" and not split:
            tree(root, "oak/1.png")
        found = {row for row in described(load_images(root)) if row[2] in classes}
        assert found == {("", split, name) for name in classes}


@pytest.mark.parametrize("test", ["test", "test/test", "test/images", "seg_pred/seg_pred"])
def test_a_test_split_without_classes_is_left_out(tmp_path, test):
    tree(tmp_path, "train/oak/a.png", "train/elm/b.png", f"{test}/c.png")
    with pytest.warns(UserWarning, match=r"Left out 1 image.*c\.png"):
        assert described(load_images(tmp_path)) == [("", "train", "elm"), ("", "train", "oak")]


@pytest.mark.parametrize(("above", "last"), [("val", "img"), ("park/val", "img")])
def test_one_last_name_in_every_class_under_a_split(tmp_path, above, last):
    images = load_images(tree(tmp_path, f"{above}/ash/{last}/1.png", f"{above}/elm/{last}/1.png"))
    assert [row[1:] for row in described(images)] == [("val", "ash"), ("val", "elm")]


def test_a_last_name_that_may_be_the_class_needs_a_layout(source):
    with pytest.raises(ValueError, match="--layout"):
        source.write("val/ash/rgb/1.png", "val/elm/rgb/2.png").read()
    assert source.read(layout="split/class") == "1=ash/val 2=elm/val"


def test_classes_at_different_depths(tmp_path):
    tree(tmp_path, "Fruit/Apple/Gala/1.png", "Fruit/Kiwi/1.png", "Milk/1.png")
    with pytest.raises(ValueError, match=r"--layout.* \.\.\./class takes the last"):
        load_images(tmp_path)
    assert load_images(tmp_path, layout=".../class").labels.tolist() == ["Gala", "Kiwi", "Milk"]


@pytest.mark.parametrize("mark", ["Unlabeled", "no_label", "_unlabeled", "unlabelled/2024", "-1"])
def test_a_folder_for_images_without_a_label(tmp_path, mark):
    tree(tmp_path, "oak/a.png", "elm/b.png", f"{mark}/c.png")
    for layout in ("auto", "class"):
        with pytest.warns(UserWarning, match="Left out 1 image.*--no-label"):
            assert load_images(tmp_path, layout=layout).labels.tolist() == ["elm", "oak"]
    with pytest.warns(UserWarning, match="'oak' is taken as none"):
        images = load_images(tmp_path, layout="class", no_label="oak")
    assert set(images.labels) == {"elm", mark.split("/")[0]}


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("images/{}/{}.png", "masks/{}/{}.png"),
        ("{}/images/{}.png", "{}/masks/{}.png"),
        ("birds/images/{}/{}.png", "segmentations/{}/{}.png"),
        ("train/{}/{}.png", "ground_truth/{}/{}_mask.png"),
    ],
)
def test_masks_are_left_out(source, images, masks):
    source.write(*(form.format(*v) for form in (images, masks) for v in (("oak", 1), ("elm", 2))))
    with pytest.warns(UserWarning, match="taken for masks.*--layout|Left out 2 images") as said:
        assert source.read().replace("/train", "") == "1=oak 2=elm"
    assert len(said) == 2


def test_masks_may_be_a_class_or_a_domain(source):
    source.write(
        "masks/torn/a.png",
        "masks/whole/b.png",
        "gloves/images/torn/c.png",
        "gloves/images/whole/d.png",
    )
    assert source.read() == "a=torn b=whole c=torn d=whole"
    source.write("x/masks/1.png", "x/photos/1.png", "x/vases/1.png")
    assert source.read("x") == "1=masks 1=photos 1=vases"
    source.write("y/masks/images/1.png", "y/hats/images/1.png")
    assert source.read("y") == "1=hats 1=masks"


def test_the_last_folder_is_no_class_if_it_is_a_test_split(source):
    source.write("data/a/abbey/a.png", "data/b/bar/b.png", "val_256/c.png")
    with pytest.warns(UserWarning, match="Left out 1 image.*val_256"):
        assert source.read(layout=".../class") == "a=abbey b=bar"
    source.write("docs/test/a.png", "docs/homework/b.png")
    assert source.read("docs", layout=".../class") == "a=test b=homework"
    source.write("twice/train/oak/a.png", "twice/test/test/b.png")
    assert source.read("twice", layout=".../class") == "a=oak/train b=test/test"


def test_last_folders_of_one_name_are_pointed_out(source, recwarn):
    source.write("train/church/outdoor/a.png", "test/church/outdoor/b.png")
    assert source.read(layout=".../class") == "a=outdoor/train b=outdoor/test"
    assert not recwarn
    with pytest.warns(UserWarning, match="one class.*church/outdoor.*kennel/outdoor"):
        source.write("train/kennel/outdoor/c.png").read(layout=".../class")
