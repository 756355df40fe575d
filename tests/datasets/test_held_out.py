"""Images that a file beside the class folders marks for testing are never learned."""

import warnings

import pytest

from skcl.datasets import load_images

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CLASSES = ("oak/a.png", "elm/b.png")


@pytest.mark.parametrize(
    "files",
    [
        {"labels.txt": "oak/a.png 0\nelm/b.png 1\noak/c.png 0\n", "test.txt": "oak/c.png 0\n"},
        {"meta/train.txt": "oak/a\nelm/b\n", "meta/test.txt": "oak/c\n"},
        {"test.csv": "id\nc\n"},
        {"x.csv": "path,label,is_training_img\noak/c.png,oak,0\n"},
        {"splits.csv": "path,split\noak/a.png,train\noak/c.png,test\n"},
        {"splits.csv": "path,is_test\noak/a.png,0\noak/c.png,1\n"},
        {"split.json": {"train": ["oak/a.png"], "test": ["oak/c.png"]}},
    ],
)
def test_files_beside_class_folders_give_their_splits(source, files):
    assert source.write(*CLASSES, "oak/c.png", files=files).read() == "a=oak b=elm c=oak/test"
    assert source.read(layout="class") == "a=oak b=elm c=oak/test"


def test_a_table_named_for_testing_beside_its_twin(source):
    files = {"trees.csv": "path,label\na.png,oak\n", "trees_test.csv": "path,label\nc.png,oak\n"}
    assert source.write(*CLASSES, "oak/c.png", files=files).read() == "a=oak b=elm c=oak/test"
    with pytest.raises(ValueError, match=r"trees_test\.csv may mark images"):
        source.read(layout="class")


@pytest.mark.parametrize("top", ["", "CUB_200_2011/"])
def test_cubs_test_images_are_held_out_by_their_ids(source, top):
    files = {
        f"{top}images.txt": "1 oak/a.png\n2 elm/b.png\n10 oak/c d.png\n",
        f"{top}train_test_split.txt": "10 0\r\n1 1\r\n2\t1\r\n\r\n",
        f"{top}image_class_labels.txt": "1 1\n2 2\n10 1\n",
        f"{top}bounding_boxes.txt": "1 60.0 27.0 325.0 304.0\n",
        f"{top}classes.txt": "1 oak\n2 elm\n",
    }
    source.write(*(f"{top}images/{name}" for name in (*CLASSES, "oak/c d.png")), files=files)
    assert source.read() == "a=oak b=elm c d=oak/test"
    assert "splits from 'images.txt', 'train_test_split.txt'" in source.images.kind
    assert source.read(layout=".../class") == "a=oak b=elm c d=oak/test"


@pytest.mark.parametrize("flags", ["1 1\n", "1 1\n2 2\n", "1 1\n2\n", "1 1\n2 1\n2 0\n"])
def test_a_split_that_is_not_like_cubs_is_refused(source, flags):
    files = {"images.txt": "1 oak/a.png\n2 elm/b.png\n", "train_test_split.txt": flags}
    with pytest.raises(ValueError, match=r"train_test_split\.txt may mark images"):
        source.write(*CLASSES, files=files).read()


def test_cubs_split_reaches_only_its_own_folder(source):
    files = {"x/images.txt": "1 oak/a.png\n2 elm/b.png", "x/train_test_split.txt": "1 1\n2 0"}
    source.write(*(f"{top}/{name}" for top in "xy" for name in CLASSES), files=files)
    assert source.read() == "a=oak a=oak b=elm b=elm/test"


def test_twin_lists_count_if_they_have_most_images(source):
    warnings.filterwarnings("ignore", "No labels are taken")
    files = {"trees-train.txt": "a.png\n", "trees-test.txt": "b.png\n"}
    assert source.write(*CLASSES, files=files).read() == "a=oak b=elm/test"
    with pytest.raises(ValueError, match=r"trees-test\.txt may mark images"):
        source.write("oak/c.png", "elm/d.png").read()


@pytest.mark.parametrize(
    "files",
    [
        {"train.txt": "oak/a.png\n", "pred.txt": "oak/a.png\nelm/b.png\n"},
        {"train_log.csv": "epoch,loss\n1,0.5\n", "pred.csv": "path,pred\na.png,x\nb.png,x\n"},
        {"x.csv": "path,label,is_valid_image\na.png,oak,True\nb.png,elm,True\n"},
        {"test_predictions.csv": "path,label\na.png,elm\n"},
        {"test.txt": "oak/never_downloaded.png\n"},
    ],
)
def test_other_files_hold_nothing_out(source, files):
    warnings.filterwarnings("ignore", "No labels are taken")
    assert source.write(*CLASSES, files=files).read() == "a=oak b=elm"
    assert source.read(layout="class") == "a=oak b=elm"


def test_a_copy_of_one_of_cubs_test_images_is_held_out_too(source):
    files = {"images.txt": "1 oak/a.jpg\n2 elm/b.jpg\n", "train_test_split.txt": "1 1\n2 0\n"}
    source.write(
        *(f"{top}/{name}" for top in ("whole", "cropped") for name in CLASSES), files=files
    )
    assert source.read() == "a=oak a=oak b=elm/test b=elm/test"


def test_a_list_is_not_taken_for_the_caption_of_an_image(source):
    source.write(*CLASSES, "oak/test.png", files={"test.txt": "elm/b.png\n"})
    assert source.read() == "a=oak b=elm/test test=oak"


@pytest.mark.parametrize("form", ["{split}{n}.txt", "fold{n}/{split}.txt", "fold{n}_{split}.txt"])
def test_the_first_of_several_folds_is_used(source, form):
    warnings.filterwarnings("ignore", "No labels are taken")
    a, b, c = *CLASSES, "oak/c.png"
    folds, splits = {2: (a, b, c), 10: (b, c, a)}, ("train", "validate", "test")
    files = {
        form.format(split=s, n=n): v[i] for n, v in folds.items() for i, s in enumerate(splits)
    }
    with pytest.warns(UserWarning, match="several folds"):
        assert source.write(a, b, c, files=files).read() == "a=oak b=elm/val c=oak/test"


def test_numbered_lists_of_different_images_all_count(source):
    files = {"train1.txt": "oak/a.png", "test1.txt": "elm/b.png", "test2.txt": "oak/c.png"}
    assert source.write(*CLASSES, "oak/c.png", files=files).read() == "a=oak b=elm/test c=oak/test"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("train_test_split.txt", "1 0\n2 1\n"),
        ("test_list.mat", "MATLAB"),
        ("setid.mat", "MATLAB"),
        ("test_ids.txt", "7\n"),
        ("birds.csv", "path,y,split\noak/a.png,0,0\nelm/b.png,1,2\n"),
    ],
)
@pytest.mark.parametrize("layout", ["auto", "class"])
def test_a_split_that_cannot_be_read_is_refused(source, name, content, layout):
    warnings.filterwarnings("ignore", "No labels are taken")
    with pytest.raises(ValueError, match=rf"{name} may mark images.*test\.txt.*rename"):
        source.write(*CLASSES, files={name: content}).read(layout=layout)
    source.write(files={"test.txt": "elm/b.png"})
    assert source.read(layout=layout) == "a=oak b=elm/test"


def test_one_split_that_is_read_does_not_excuse_another(source):
    source.write(*CLASSES, files={"val.txt": "elm/b.png", "test_list.mat": "MATLAB"})
    with pytest.raises(ValueError, match=r"test_list\.mat may mark images"):
        source.read()


def test_a_list_for_testing_says_nothing_against_a_folder_for_training(source):
    source.write("train/oak/a.png", "val/elm/b.png", files={"test_list.mat": "MATLAB"})
    assert source.read() == "a=oak/train b=elm/val"


def test_the_layout_that_a_refusal_names_keeps_the_test_images_out(source):
    source.write(*CLASSES, files={"labels.xlsx": "PK", "test.txt": "elm/b.png"})
    with pytest.raises(ValueError, match="--layout class"):
        source.read()
    assert source.read(layout="class") == "a=oak b=elm/test"


def test_a_list_in_a_code_page_is_not_passed_over_under_a_layout(source):
    source.write("oak/a.png", "elm/é.png")
    (source.root / "test.txt").write_bytes("elm/é.png".encode("cp1252"))
    with pytest.raises(ValueError, match=r"test\.txt.*--encoding"):
        source.read(layout="class")
    assert source.read(layout="class", encoding="cp1252") == "a=oak é=elm/test"


def test_a_list_of_whole_paths_holds_images_out_of_a_relative_source(source, monkeypatch):
    source.write(*CLASSES, files={"test.txt": str(source.root / "elm/b.png")})
    monkeypatch.chdir(source.root)
    assert load_images(".").splits.tolist() == ["test", ""]


def test_a_list_for_testing_does_not_undo_one_for_validation(source):
    files = {"a/val.txt": "train/elm/b.png", "b/test.txt": "train/elm/b.png"}
    source.write("train/oak/a.png", "train/elm/b.png", files=files)
    assert source.read() == "a=oak/train b=elm/val"


def test_a_file_of_guesses_still_gives_its_splits(source):
    source.write(*CLASSES, files={"predictions.csv": "path,label,split\nelm/b.png,oak,test\n"})
    assert source.read() == source.read(layout="class") == "a=oak b=elm/test"
