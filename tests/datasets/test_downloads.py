"""Well-known data sets in miniature, archives and workbooks."""

import shutil
import zipfile

import openpyxl
import pytest

from skcl.datasets import read_classes, read_corrections


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize("form", ["zip", "tar", "gztar"])
def test_packed_images_are_never_left_out(source, form, tmp_path_factory):
    source.write("oak/a.png", "elm/b.png", "ash/a.png")
    (source.root / "ash/a.png").write_bytes((source.root / "ash/a.png").read_bytes() + b"more")
    archive = shutil.make_archive(source.root / "download", form, source.root, "ash")
    assert source.read() == "a=ash a=oak b=elm"
    shutil.rmtree(source.root / "ash")
    for name, options in ((".", {}), (".", {"layout": "class"}), (archive, {})):
        with pytest.raises(ValueError, match=r"download.* is an archive"):
            source.read(name, **options)
    with pytest.warns(UserWarning, match=r"still packed: .*download"):
        source.read(labelled=False)


def test_archives_that_hold_nothing_to_learn(source):
    source.write("oak/a.png", "elm/b.png")
    with zipfile.ZipFile(source.root / "code.zip", "w") as archive:
        archive.writestr("train.py", "")
    with zipfile.ZipFile(source.root / "test.zip", "w") as archive:
        archive.writestr("c.png", "c")
    with pytest.warns(UserWarning, match=r"still packed: '[^,]*test\.zip'\.$"):
        assert source.read() == "a=oak b=elm"
    source.write(files={"ash.7z": "7z"})
    with pytest.raises(ValueError, match=r"ash\.7z is an archive"):
        source.read()


def test_images_as_arrays_or_compressed_files_are_named(source):
    source.write("oak/a.png", files={f"elm/{i}.npy": "" for i in range(6)} | {"ash/0.nii.gz": ""})
    with pytest.warns(UserWarning, match=r"not images: .*0\.nii\.gz.*0\.npy"):
        source.read()


def test_shards_are_never_classes(source):
    source.write("train-0000/a.jpg", "train-0001/b.left.jpg", "val-0000/c.jpg", "val-0000/d.jpg")
    labels = {"train-0000/a.cls": "1\n", "train-0001/b.cls": "0", "val-0000/c.cls": "0"}
    with pytest.warns(UserWarning, match="Left out 1 image"):
        read = source.write(files=labels | {"classes.txt": "elm\noak\n"}).read()
    assert read == "a=oak/train b.left=elm/train c=elm/val"


def test_shards_without_labels_and_classes_that_are_numbered_alike(source):
    assert source.write("00000/a.jpg", "00001/b.jpg").read() == "a=00000 b=00001"
    with pytest.raises(ValueError, match=r"shards.*--layout class"):
        source.write(files={"00000/a.txt": "a caption", "00001/b.txt": "another"}).read()


def test_a_workbook_is_read_like_its_csv(source):
    source.write("images/007.png", "images/b.png", "images/c.png")
    rows = [["Trees, week 1"], [], ["Image ID", "Label"], [7, "oak, old"], ["b", 2.0], ["c", "é"]]
    book = write_workbook(source.root / "labels.xlsx", trees=rows)
    book["trees"]["A4"].number_format = "000"
    book.save(source.root / "labels.xlsx")
    assert source.read() == source.read("labels.xlsx") == "007=oak, old b=2 c=é"


def test_the_sheet_is_the_one_that_names_images(source):
    table, file = [["path", "label"], ["a.png", "oak"]], source.write("a.png").root / "labels.xlsx"
    write_workbook(file, notes=[["Checked on Monday"]], trees=table)
    assert source.read() == "a=oak"
    assert read_corrections(file).rows[0].label == "oak"
    write_workbook(file, monday=table, tuesday=table)
    with pytest.raises(ValueError, match="sheets 'monday', 'tuesday'"):
        source.read()
    write_workbook(file, classes=[["label", "text"], ["oak", "a tree"]])
    assert read_classes(file) == {"oak": ("a tree",)}
    file.write_bytes(file.read_bytes()[:-99])
    with pytest.raises(ValueError, match="cannot be read as a workbook"):
        source.read("labels.xlsx")


@pytest.mark.filterwarnings("ignore:Left out 4 images", "ignore:No labels are taken from")
def test_oxford_pets(source):
    names = "Bengal_1", "Bengal_2", "great_dane_1", "great_dane_2"
    source.write(
        *(f"images/{n}.jpg" for n in names), *(f"annotations/trimaps/{n}.png" for n in names)
    )
    train, test = "Bengal_1 6 1 2\r\ngreat_dane_1 9 2 1\r\n", "Bengal_2 6 1 2\ngreat_dane_2 9 2 1\n"
    files = {"trainval.txt": train, "test.txt": test, "list.txt": f"#Image CLASS-ID\n{train}{test}"}
    read = source.write(files={f"annotations/{name}": text for name, text in files.items()}).read()
    assert read == "Bengal_1=6/train Bengal_2=6/test great_dane_1=9/train great_dane_2=9/test"
    assert len(source.read("annotations/list.txt").split()) == 4
    assert all(path.endswith(".jpg") for path in source.images.paths)


@pytest.mark.filterwarnings("ignore:No labels are taken from")
def test_fgvc_aircraft(source):
    source.write(*(f"data/images/{n}.jpg" for n in ("0034309", "0034958", "1025794")))
    files = {
        "images_variant_train.txt": "0034309 Cessna 172\n1025794 707-320\n",
        "images_variant_test.txt": "0034958 Cessna 172\n",
        "images_test.txt": "0034958\n",
        "images_box.txt": "0034309 83 155 964 462\n0034958 1 2 3 4\n1025794 3 144 998 431\n",
    }
    expected = "0034309=Cessna 172/train 0034958=Cessna 172/test 1025794=707-320/train"
    assert source.write(files={f"data/{n}": text for n, text in files.items()}).read() == expected
    families = {"train": "0034309 Cessna 172\n1025794 Boeing 707\n", "test": "0034958 Cessna 172\n"}
    source.write(files={f"data/images_family_{n}.txt": text for n, text in families.items()})
    with pytest.raises(ValueError, match="--label-column"):
        source.read()
    assert source.read(label_column="variant") == expected


def test_further_numbers_are_no_part_of_a_label_unless_they_may_be_labels(source):
    assert source.table("a.png 1 10 12.5 60\nb.png 2 0 3 40\n", "list.txt") == "a=1 b=2"
    for text in ("a.png 0 1 1\nb.png 1 0 0\n", "a.png 1 4 7 9\nb.png 2 3 5\n"):
        with pytest.raises(ValueError, match="several"):
            source.table(text, "list.txt")


@pytest.mark.filterwarnings("ignore:The labels are those of 'metadata.csv'")
def test_waterbirds(source):
    source.write("001.Albatross/a.jpg", "002.Auklet/b.jpg", "009.Blackbird/c.jpg")
    rows = "1,001.Albatross/a.jpg,1,2,1,/o/ocean/1.jpg\n2,002.Auklet/b.jpg,1,0,0,/b/bamboo/2.jpg\n"
    rows += "3,009.Blackbird/c.jpg,0,1,0,/b/bamboo/3.jpg\n"
    source.write(
        files={"metadata.csv": f"img_id,img_filename,y,split,place,place_filename\n{rows}"}
    )
    assert source.read() == "a=1/test b=1/train c=0/val"


def test_two_numbered_splits_could_be_either_way_round(source):
    with pytest.raises(ValueError, match="split '0' is not train"):
        source.table("path,label,split\na.png,oak,0\nb.png,elm,1\n")


def test_deepweeds(source):
    rows = [f"{name}.jpg,{number % 2}\n" for number, name in enumerate("abc")]
    files = {"labels/labels.csv": "Filename,Label\n" + "".join(rows)}
    for fold in range(3):
        for at, split in enumerate(("train", "val", "test")):
            files[f"labels/{split}_subset{fold}.csv"] = f"Filename,Label\n{rows[(at + fold) % 3]}"
    with pytest.warns(UserWarning, match="several folds"):
        read = source.write(*(f"images/{name}.jpg" for name in "abc"), files=files).read()
    assert read == "a=0/train b=1/val c=0/test"


def test_imagenette(source):
    rows = "train/oak/a.png,elm,oak\ntrain/elm/b.png,elm,elm\nval/oak/c.png,oak,oak\n"
    source.write("train/oak/a.png", "train/elm/b.png", "val/oak/c.png")
    source.write(files={"noisy.csv": f"path,noisy_labels_50,noisy_labels_0\n{rows}"})
    assert source.read() == "a=oak/train b=elm/train c=oak/val"
    with pytest.raises(ValueError, match="--label-column"):
        source.read("noisy.csv")


@pytest.mark.parametrize(
    ("name", "content"),
    [("ash/a.png", None), ("IM0001", bytes(128) + b"DICM"), ("inner.zip", b"PK")],
)
def test_an_archive_is_looked_into(source, name, content):
    image = (source.write("oak/a.png", "elm/b.png").root / "oak/a.png").read_bytes()
    with zipfile.ZipFile(source.root / "more.zip", "w") as archive:
        archive.writestr("LICENSE", "Free to use")
        archive.writestr(name, content or image[::-1])
    with pytest.raises(ValueError, match=r"more\.zip is an archive"):
        source.read()


def test_shards_with_points_in_their_names_and_a_list_for_testing(source):
    source.write("0000/cam.0.png", "0000/cam.1.png", "0000/s.png", "0000/s.seg.png")
    labels = {"0000/cam.0.cls": "oak", "0000/cam.1.cls": "elm", "0000/s.cls": "ash"}
    with pytest.warns(UserWarning, match=r"Left out 1 image.*s\.seg"):
        read = source.write(files=labels | {"test.txt": "0000/s.png\n"}).read()
    assert read == "cam.0=oak cam.1=elm s=ash/test"
    with pytest.raises(ValueError, match=r"labels\.csv and .*cls give"):
        source.write(files={"labels.csv": "path,label\n0000/s.png,fir\n"}).read()


def test_numbers_with_a_space_in_one_cell_are_one_label(source):
    assert source.table("a.png,737 800\nb.png,737 900\n") == "a=737 800 b=737 900"


def test_a_spreadsheets_error_is_no_class(source):
    with pytest.warns(UserWarning, match="'#REF!' is taken as none"):
        assert source.table("path,label\na.png,oak\nb.png,#REF!\n") == "a=oak"


@pytest.mark.parametrize("suffix", ["png", "PNG"])
def test_an_image_whose_name_starts_like_a_comment(source, suffix):
    source.write(f"#1.{suffix}")
    text = f"# image and tree\na.png oak\n#1.{suffix} elm\n"
    assert source.table(text, "list.txt") == "#1=elm a=oak"
