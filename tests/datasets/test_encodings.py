"""Text is decoded as its byte-order mark or the user says, and never by a guess."""

import pytest

from skcl.datasets import read_classes, read_corrections, read_image_list, read_templates

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

REFUSAL = r"--encoding \(encoding= in Python\).*cp1252.*shift_jis"


def manifest(source, label, written_in):
    source.write("a.png")
    (source.root / "l.csv").write_bytes(f"path,label\r\na.png,{label}\r\n".encode(written_in))


@pytest.mark.parametrize(
    ("label", "written_in", "named"),
    [
        ("crème", "cp1252", "cp1252"),
        ("bœuf", "cp1252", "latin1"),
        ("bœuf", "cp1252", "latin-1"),
        ("берёза", "cp1251", "Windows-1251"),
        ("橡树", "gbk", "gbk"),
        ("さくら①", "cp932", "shift_jis"),
        ("さくら①", "cp932", "cp932"),
        ("crème", "cp850", "cp850"),
    ],
)
def test_a_code_page_is_refused_until_it_is_named(source, label, written_in, named):
    manifest(source, label, written_in)
    for given in ("l.csv", "."):
        with pytest.raises(ValueError, match=rf"l\.csv.*{REFUSAL}"):
            source.read(given)
        assert source.read(given, encoding=named) == f"a={label}"


@pytest.mark.parametrize("written_in", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("named", [None, "cp1252"])
def test_a_byte_order_mark_comes_first(source, written_in, named):
    source.write("a.png")
    (source.root / "l.csv").write_bytes("\ufeffpath,label\na.png,crème".encode(written_in))
    assert source.read("l.csv", encoding=named) == "a=crème"


def test_utf_16_without_a_mark_is_refused_until_it_is_named(source):
    manifest(source, "oak", "utf-16-be")
    with pytest.raises(ValueError, match=r"UTF-16.*--encoding"):
        source.read()
    assert source.read(encoding="utf-16-be") == "a=oak"


@pytest.mark.parametrize("name", ["ansi-ish", "base64"])
def test_a_name_that_is_no_encoding(source, name):
    manifest(source, "oak", "utf-8")
    with pytest.raises(ValueError, match=f"'{name}' is not the name of an encoding.*cp1252"):
        source.read(encoding=name)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("labels.txt", "0/a.png crème\n0/b.png pâté\n1/é.png pâté", "a=crème b=pâté é=pâté"),
        ("test.txt", "1/é.png\n", "a=0 b=0 é=1/test"),
    ],
)
def test_a_list_in_a_folder_is_not_passed_over(source, name, text, expected):
    source.write("0/a.png", "0/b.png", "1/é.png")
    (source.root / name).write_bytes(text.encode("cp1252"))
    with pytest.raises(ValueError, match=f"{name}.*{REFUSAL}"):
        source.read()
    assert source.read(name if name == "labels.txt" else ".", encoding="cp1252") == expected


def test_class_numbers_do_not_lose_their_names(source):
    (source.root / "classes.txt").write_bytes("crème\npâté\n".encode("cp1252"))
    with pytest.raises(ValueError, match=rf"classes\.txt.*{REFUSAL}"):
        source.table("path,label\na.png,0\nb.png,1\n")
    assert source.read("labels.csv", encoding="cp1252") == "a=crème b=pâté"


def test_a_note_in_a_code_page_stops_nothing(source):
    (source.root / "README.txt").write_bytes("© Zoé. Two classes.".encode("cp1252"))
    assert source.write("oak/a.png", "elm/b.png").read() == "a=oak b=elm"


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (read_classes, "crème\n"),
        (read_corrections, "path,label\na.png,crème\n"),
        (read_image_list, "crème.png\n"),
        (read_templates, "domain,template\nfood,{} with crème\n"),
    ],
)
def test_every_other_text_file(tmp_path, read, text):
    file = tmp_path / "file.csv"
    file.write_bytes(text.encode("cp1252"))
    with pytest.raises(ValueError, match=REFUSAL):
        read(file)
    assert "crème" in repr(read(file, "cp1252"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("food_train.txt", "food/crème/a.png 0\n"),
        ("split_zhou_Food.json", '{"train": [["food/crème/a.png", 0, "crème"]]}'),
    ],
)
def test_the_split_files_of_a_research_data_set(source, name, text):
    source.write("food/crème/a.png")
    (source.root / name).write_bytes(text.encode("cp1252"))
    with pytest.raises(ValueError, match=REFUSAL):
        source.read()
    assert source.read(encoding="cp1252") == "a=crème/train"
