"""A folder is read by its names only if nothing in it says otherwise."""

import pytest

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

DAYS, CLASSES = ("monday/a.png", "monday/b.png", "tuesday/c.png"), ("oak/a.png", "elm/b.png")
ROWS = "monday/a.png,oak\nmonday/b.png,elm\ntuesday/c.png,elm\n"


@pytest.mark.parametrize(
    "ids", ["image_id,label\n1.png,oak\n2.png,elm\n", "id,kind\n1,oak\n2,elm\n"]
)
def test_a_competitions_download(source, ids):
    files = {"train.csv": ids, "test.csv": "id\n1\n", "sample_submission.csv": "id,label\n1,ash\n"}
    source.write("train_images/1.png", "train_images/2.png", "test_images/1.png", files=files)
    with pytest.warns(UserWarning, match="Left out 1 image.*test_images"):
        assert source.read() == "1=oak/train 2=elm/train"
    assert all("train_images" in path for path in source.images.paths)


@pytest.mark.parametrize(
    "files",
    [
        {"labels.csv": f"path,label\n{ROWS}"},
        {"week 3 labels.tsv": f"Image,Class\n{ROWS}".replace(",", "\t")},
        {"annotations.txt": ROWS.replace(",", " ")},
        {"meta/labels.csv": "id,genus\na,oak\nb,elm\nc,elm\n"},
        {"labels.json": {"a.png": "oak", "b.png": "elm", "c.png": "elm"}},
        {
            "monday/metadata.csv": "file_name,label\na.png,oak\nb.png,elm\n",
            "tuesday/metadata.jsonl": {"file_name": "c.png", "label": "elm"},
        },
    ],
)
def test_a_label_file_anywhere_comes_before_the_folders(source, files):
    with pytest.warns(UserWarning, match="The labels are those of.*--layout"):
        assert source.write(*DAYS, files=files).read() == "a=oak b=elm c=elm"
    assert all(name in source.images.kind for name in files)
    assert source.read(layout="class") == "a=monday b=monday c=tuesday"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("labels.xlsx", "PK", "Save it as CSV"),
        ("labels.csv", "path,genus,age\nmonday/a.png,oak,3\n", "--label-column"),
        ("train.csv", "id,genus,age\na,oak,3\nb,elm,4\n", "--label-column"),
        ("labels.csv", "path,label\nmonday/a.png,oak\n", "give the file"),
        ("credits.csv", f"path,category\n{ROWS}", "give the file"),
        ("labels.csv", "path,label\na.png,monday\nb.png,tuesday\nc.png,tuesday\n", "give the file"),
        ("labels.csv", "path,label\nC:/old/a.png,oak\n", "do not exist"),
        (
            "x.csv",
            "path,fine_label,coarse_label\na.png,oak,tree\nb.png,elm,tree\n",
            "--label-column",
        ),
        ("labels.yaml", "a.png: oak\n", "does not read"),
        ("export.json", '[{"path": "a.png", "label": "oak"', "not valid JSON"),
        ("export.csv", "id,label\n,-\na,oak\nb,elm\n", "line 2"),
        ("x.csv", 'path,label\nmonday/a.png,"[1, 4]"\n', "several labels"),
        ("export.csv", "path,label\nmonday/a.png,oak\0\n", "not a text file"),
        ("x.parquet", "PAR1", "damaged"),
    ],
)
def test_a_label_file_that_cannot_be_used_is_refused_by_name(source, name, content, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        source.write(*DAYS, files={name: content}).read()
    assert name in str(refusal.value)
    assert "--layout" in str(refusal.value)


@pytest.mark.parametrize(
    "files",
    [
        {"README.txt": "Trees, by class.\n", "config.json": {"size": 3}, "bad.json": "{"},
        {"labels.txt": "oak\nelm\n", "classes.csv": "id,label\n0,oak\n1,elm\n"},
        {"labels.csv": "path,label\noak/a.png,OAK\nelm/gone.png,ELM\n"},
        {"labels.txt": "oak/a.png 0\nelm/b.png 1\n"},
        {"labels.csv": "path,label\n/content/data/oak/a.png,oak\n/content/data/elm/b.png,elm\n"},
        {"classes.csv": "Class Name (str),Class ID (int),Iconic Path\noak,0,/icons/oak.png\n"},
    ],
)
def test_files_that_say_nothing_else_leave_the_folders(source, files):
    assert source.write(*CLASSES, files=files).read() == "a=oak b=elm"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("out.csv", "path,label,confidence\noak/a.png,elm,0.5\nelm/b.png,elm,0.9\n"),
        ("out.csv", "id,path,label,suggested\nx,oak/a.png,ash,elm\ny,elm/b.png,ash,\n"),
        ("out.csv", "file_name,text\noak/a.png,a tree\nelm/b.png,a tree\n"),
        ("out.csv", "path,lens\noak/a.png,wide\nelm/b.png,wide\n"),
        ("predictions.csv", "path,label\noak/a.png,elm\nelm/b.png,elm\n"),
        ("log.csv", "file,status\noak/a.png,ok\nelm/b.png,failed, twice\n"),
        ("notes.txt", "oak/a.png is blurry\n"),
        ("sizes.txt", "oak/a.png 71\nelm/b.png 80\n"),
        ("hashes.json", {"oak/a.png": "1f", "elm/b.png": "2e"}),
    ],
)
def test_other_files_about_the_images_are_named_and_not_used(source, name, content):
    with pytest.warns(UserWarning, match=f"No labels are taken from '{name}'"):
        assert source.write(*CLASSES, files={name: content}).read() == "a=oak b=elm"


@pytest.mark.parametrize("content", ["", "id,label\n0,oak\n1,elm\n"])
def test_a_file_that_is_called_labels_and_lists_no_image_is_named(source, content):
    with pytest.warns(UserWarning, match=r"No labels are taken from 'labels\.csv'"):
        assert source.write(*CLASSES, files={"labels.csv": content}).read() == "a=oak b=elm"


def test_numbered_batches_are_no_classes_beside_a_table_of_their_images(source):
    files = {"skin.csv": "image_id,dx,age\na,mole,3\nb,scar,4\n"}
    source.write("images_part_1/a.png", "images_part_2/b.png", files=files)
    with pytest.raises(ValueError, match=r"skin\.csv.*--label-column"):
        source.read()
    assert source.read(label_column="dx") == "a=mole b=scar"


def test_a_refusal_names_the_layout_that_keeps_the_splits(source):
    source.write("train/oak/a.png", "test/elm/b.png", files={"labels.xlsx": "PK"})
    with pytest.raises(ValueError, match="--layout split/class"):
        source.read()
    assert source.read(layout=".../class") == "a=oak/train b=elm/test"


def test_a_file_labels_the_split_that_has_no_class_folders(source):
    boxes = {f"train/{name}/{name}_boxes.txt": "a.png\t0\t3\t9\t9\n" for name in ("oak", "elm")}
    files = boxes | {"val/val_annotations.txt": "c.png\telm\t0\t3\t9\t9\n"}
    source.write(
        "train/oak/images/a.png", "train/elm/images/b.png", "val/images/c.png", files=files
    )
    with pytest.warns(UserWarning, match="No labels are taken from.*boxes"):
        assert source.read() == "a=oak/train b=elm/train c=elm/val"


@pytest.mark.parametrize(
    ("folders", "listed"),
    [(("00", "01"), "01"), (("oak", "elm"), ("Oak", "Elm")), (("oak", "elm"), "01")],
)
def test_a_class_has_its_folders_name_in_a_split_without_folders_too(source, folders, listed):
    files = {
        "train.csv": "path,label\na.png,{}\nb.png,{}\n".format(*listed),
        "test.csv": f"path,label\nc.png,{listed[1]}\n",
    }
    source.write(
        f"train/{folders[0]}/a.png", f"train/{folders[1]}/b.png", "test/c.png", files=files
    )
    assert source.read() == "a={0}/train b={1}/train c={1}/test".format(*folders)


def test_two_rows_for_an_image_outside_the_class_folders_are_both_given(source):
    files = {"test.csv": "path,label\nc.png,oak\nc.png,elm\n"}
    source.write("train/oak/a.png", "train/elm/b.png", "test/c.png", files=files)
    with pytest.warns(UserWarning, match="disagree"):
        assert source.read() == "a=oak/train b=elm/train c=elm/test c=oak/test"


def test_two_files_that_disagree(source):
    files = {"fine.csv": "path,label\na.png,oak\n", "coarse.csv": "path,label\na.png,tree\n"}
    with pytest.raises(ValueError, match=r"coarse\.csv and .*fine\.csv give"):
        source.write("a.png", files=files).read()


@pytest.mark.parametrize("split", ["", ",data set"])
def test_one_file_for_train_and_test_keeps_them_apart(source, split):
    rows = f"train/a.png,oak{split and ',train'}\ntest/b.png,oak{split and ',test'}\n"
    source.write("train/a.png", "test/b.png", files={"x.csv": f"filepaths,labels{split}\n{rows}"})
    assert source.read("x.csv") == "a=oak/train b=oak/test"


def test_a_file_that_is_given_is_not_held_out_for_its_name(source):
    source.write("test/a.png", files={"test.csv": "path,label\ntest/a.png,oak\n"})
    assert source.read("test.csv") == "a=oak"


def test_json_that_lists_the_images_of_each_class(source):
    files = {
        "meta/train.json": {"oak": ["oak/a"], "elm": ["elm/b"]},
        "meta/test.json": {"oak": ["oak/c"], "elm": []},
    }
    source.write("images/oak/a.png", "images/elm/b.png", "images/oak/c.png", files=files)
    assert source.read() == "a=oak/train b=elm/train c=oak/test"


@pytest.mark.parametrize("keys", [("fold0", "fold1"), ("filenames", "labels")])
def test_lists_under_other_keys_are_not_classes(source, keys):
    with pytest.raises(ValueError, match="Write the labels as a CSV"):
        source.table(dict(zip(keys, (["a.png"], ["b.png"]), strict=True)), "labels.json")


def test_a_lists_paths_may_start_with_a_slash(source):
    source.write("data/a/abbey/1.png", "data/b/bar/1.png")
    source.write(files={"places.txt": "/a/abbey/1.png 0\n/b/bar/1.png 1\n"})
    assert source.read("places.txt", root=source.root / "data") == "1=0 1=1"
    assert source.images.paths[1] == str(source.root / "data/b/bar/1.png")
    with pytest.raises(FileNotFoundError):  # a copy further down may be another image
        source.read("places.txt")
