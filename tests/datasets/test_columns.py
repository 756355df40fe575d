"""Which column is which, and what the cells of labels mean."""

import pytest

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TREES = "a=oak b=elm c=oak d=elm"
NAMES = ["oak", "elm", "oak", "elm"]


def rows(pattern, labels=NAMES):
    return "".join(
        pattern.format(n, label) + "\n" for n, label in zip("abcd", labels, strict=False)
    )


@pytest.mark.parametrize(
    ("header", "pattern"),
    [
        ("filepaths,labels", "{}.png,{}"),
        ("Image,Class", "{}.png,{}"),
        ("id,image_file_name,label", "7,{}.png,{}"),
        (",photo,species,age", "0,{}.png,{},3"),
        ("Trees in May\nBild;Gattung", "{}.png;{}"),
        ("image_file,true_label,predicted_label", "{},{},ash"),
        ("url,ground_truth", "s3://bucket/trees/{}.png?v=2,{}"),
        ("", "{}.png,{},north"),
        ("", "{}.png {}"),
    ],
)
def test_columns_that_leave_no_doubt(source, header, pattern):
    assert source.table(f"{header}\n{rows(pattern)}") == TREES


def test_names_come_before_numbers_that_say_the_same(source):
    text = "file,category_id,category_name\na.png,0,oak\nb.png,1,elm\n"
    assert source.table(text) == "a=oak b=elm"
    assert "images in 'file', labels in 'category_name'" in source.images.kind


@pytest.mark.parametrize(
    ("header", "pattern", "option"),
    [
        ("before,after,label", "d.png,{}.png,{}", {"path_column": "after"}),
        ("path,fine_label,coarse_label", "{}.png,{},tree", {"label_column": "fine label"}),
        ("path,age_category,disease", "{}.png,old,{}", {"label_column": "disease"}),
        ("path,caption", "{}.png,{}", {"label_column": "caption"}),
    ],
)
def test_a_doubt_names_its_option(source, header, pattern, option):
    with pytest.raises(ValueError, match=min(option).replace("_", "-")):
        source.table(f"{header}\n{rows(pattern)}")
    assert source.table(f"{header}\n{rows(pattern)}", **option) == TREES


@pytest.mark.parametrize("pattern", ["{}.png, {}, 7", "{}.png {} 7", "{}.png\t{}\t7"])
def test_a_list_with_a_third_column(source, pattern):
    assert source.table(rows(pattern, "0101"), "list.txt") == "a=0 b=1 c=0 d=1"


def test_a_row_under_the_header_is_not_taken_for_it(source):
    with pytest.raises(ValueError, match="line 2"):
        source.table("filename,elm,oak\n,-,-\na.png,0,1\nb.png,1,0\n")


def test_a_split_in_a_list_without_a_header(source):
    assert source.table("TRAIN,a.png,oak\nTEST,b.png,elm\n") == "a=oak/train b=elm/test"


@pytest.mark.parametrize(
    "text",
    [
        "a.png,cat, small\nb.png,dog\n",
        "a.png,0,1\nb.png,1,0\n",
        "a.png,0,1\nb.png,1,1\n",
        "a.png,10,20,30,40,oak\n",
        "a.png,oak,elm\nb.png,elm,ash\n",
        "a.png 0\nb.png 1 4\n",
    ],
)
def test_further_columns_that_may_be_labels_are_refused(source, text):
    with pytest.raises(ValueError, match=r"line \d: .*(header row|several labels)"):
        source.table(text, "list.txt")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "classes.csv",
            "Class Name (str),Class ID (int),Coarse Class ID (int)\nelm,1,0\noak,0,0\n",
        ),
        ("classes.csv", "label,name\n1,elm\n0,oak\n"),
        ("classes.csv", "elm,1.0\noak,0.0\n"),
        ("classes.txt", "oak\nelm\n"),
        ("classes.txt", "1 elm\n0 oak\n"),
        ("classes.txt", "elm 1\noak 0\n"),
        ("classes.txt", "1,elm\n0,oak\n"),
        ("classes.csv", "species\noak\nelm\n"),
        ("label_num_to_disease_map.json", {"1": "elm", "0": "oak"}),
        ("class_indices.json", {"elm": 1, "oak": 0}),
    ],
)
def test_class_numbers_get_their_names(source, name, content):
    source.write(files={name: content})
    assert (
        source.table("path,label\n" + rows("{}.png,{}", ["0", "1.0", "0", "1.000000e+00"])) == TREES
    )
    assert source.table(rows("{}.png {}", "0101"), "list.txt") == TREES
    assert source.images.class_numbers == {"oak": "0", "elm": "1"}


@pytest.mark.parametrize("names", ["Trees of ours\noak\nelm\n", "0 oak\n2 ash\n"])
def test_names_that_may_not_fit_the_numbers_are_not_used(source, names):
    source.write(files={"classes.txt": names})
    with pytest.warns(UserWarning, match=r"stay numbers.*classes\.txt"):
        assert source.table("path,label\na.png,0\nb.png,1\n") == "a=0 b=1"


def test_names_alone_fit_numbers_from_one_over_all_the_files(source):
    files = {"train.txt": "a.png 1\nb.png 2\n", "test.txt": "c.png 2\n", "classes.txt": "oak\nelm"}
    source.write("images/a.png", "images/b.png", "images/c.png", files=files)
    assert source.read() == "a=oak/train b=elm/train c=elm/test"


@pytest.mark.parametrize(
    ("header", "cells"),
    [("Usage", ["Training"] * 2 + ["PublicTest"]), ("is_test", "001"), ("is_train", "110")],
)
def test_splits_under_other_headers(source, header, cells):
    text = f"path,{header},class_id\n" + rows("{}.png,{},1", cells)
    assert source.table(text) == "a=1/train b=1/train c=1/test"


@pytest.mark.parametrize(
    "labels",
    [
        ["oak", "elm", "-1"],
        ["oak", "elm", "[]"],
        ["oak", "elm", "-1.0"],
        ["oak", "elm", "N/A"],
        ["oak", "elm", "unlabelled"],
        ["0", "7", "-1"],
        ["0", "7", "nan"],
    ],
)
def test_marks_for_no_label(source, labels):
    with pytest.warns(UserWarning, match=r"Left out 1 row.*c\.png"):
        found = source.table("path,label\n" + rows("{}.png,{}", labels))
    assert found == f"a={labels[0]} b={labels[1]}"


def test_minus_one_as_a_class(source):
    assert source.table("path,label\na.png,-1\nb.png,+1\n") == "a=-1 b=+1"
    assert source.table("path,label\na.png,-1\nb.png,1\n") == "a=-1 b=1"
    three = "path,label\na.png,-1\nb.png,0\nc.png,1\n"
    with pytest.raises(ValueError, match='--no-label -1, and for a class --no-label ""'):
        source.table(three)
    assert source.table(three, no_label="") == "a=-1 b=0 c=1"
    with pytest.warns(UserWarning, match="Left out 1 row"):
        assert source.table(three, no_label="-1") == "b=0 c=1"
    with pytest.warns(UserWarning, match="Left out 1 row"):
        source.table("path,label,split\na.png,-1,test\nb.png,0,train\nc.png,1,train\n")


@pytest.mark.parametrize(
    ("header", "labels"),
    [
        ("label", ["cat", "dog", "cat dog"]),
        ("label", ["cat", "dog", "cat+dog"]),
        ("label", ["Banana", "Plum", "Banana;Kiwi"]),
        ("label", ["oak", "elm", '"oak, elm"']),
        ("label", ["[1]", "[2]", '"[1, 4]"']),
        ("label", ["[1]", "[2]", "[1 4]"]),
        ("label", ["1", "2", "3 4"]),
        ("label", ["[oak]", "[elm]", '"[oak, elm]"']),
        ("label", ["['oak']", "['elm']", "['oak' 'elm']"]),
        ("tags", ["cloudy", "haze", "haze primary"]),
    ],
)
def test_several_labels_in_a_cell(source, header, labels):
    with pytest.raises(ValueError, match="line 4: the image has several labels"):
        source.table(f"path,{header}\n" + rows("{}.png,{}", labels))


@pytest.mark.parametrize(
    "labels",
    [
        ["hot dog", "dog", "sea lion"],
        ["Fruit|Apple", "Fruit|Kiwi"],
        ["tench, Tinca tinca", "tench"],
        ["1.0", "1.5", "2.0"],
        ["[draft]", "(a)"],
    ],
)
def test_labels_that_only_look_like_several_or_like_numbers(source, labels):
    source.table("path,label\n" + rows('{}.png,"{}"', labels))
    assert source.images.labels.tolist() == labels


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("label", ["[1]", "['elm']"], "a=1 b=elm"),
        ("label", ["[1]", "['elm']", "oak"], "a=[1] b=['elm'] c=oak"),
        ("label,confidence", ["[1],0.9", "['elm'],0.8"], "a=[1] b=['elm']"),
        ("label,guess,guess_confidence", ["[1],1,0.9", "1,1,0.9"], "a=[1] b=1"),
    ],
)
def test_brackets_are_lists_or_names(source, header, cells, expected):
    assert source.table(f"path,{header}\n" + rows("{}.png,{}", cells)) == expected


def test_one_label_with_brackets_and_without_is_refused(source):
    with pytest.raises(ValueError, match=r"line 3: '\[1]' stands beside '1'"):
        source.table("path,label\na.png,1\nb.png,[1]\n")


def test_naming_the_column_allows_a_label_of_two_others(source):
    text = "path,label\na.png,sea\nb.png,lion\nc.png,sea lion\n"
    with pytest.warns(UserWarning, match="'sea lion' is taken as one"):
        assert source.table(text, label_column="label") == "a=sea b=lion c=sea lion"


def test_rows_that_disagree_are_both_given(source):
    text = "path,label\na.png,oak\nb.png,oak\n./a.png,elm\n"
    with pytest.warns(UserWarning, match=r"disagree on 1 .*a\.png"):
        assert source.table(text) == "a=elm a=oak b=oak"


def test_an_image_that_is_a_key_twice_is_refused(source):
    with pytest.raises(ValueError, match=r"'a\.png' stands twice"):
        source.table('{"a.png": "oak", "b.png": "oak", "a.png": "elm"}', "labels.json")
    assert source.table('{"a.png": "oak", "a.png": "oak"}', "labels.json") == "a=oak"
