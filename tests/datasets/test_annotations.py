"""The exports of labelling tools, in the forms that the tools themselves write."""

import pytest

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

IMAGES = "data/a.png", "data/b.png", "data/c.png"


def answer(*choices, question="species", **more):
    result = {"from_name": question, "type": "choices", "value": {"choices": list(choices)}}
    return {"result": [result], "was_cancelled": False, "ground_truth": False} | more


def task(name, *annotations):
    data = {"image": f"/data/upload/1/0a1b2c3d-{name}.png", "label": "imported"}
    return {"id": 1, "data": data, "annotations": annotations, "predictions": [answer("guess")]}


def coco(*annotations):
    return {
        "images": [{"id": i, "file_name": f"{name}.png"} for i, name in enumerate("abc")],
        "categories": [{"id": 5, "name": "oak"}, {"id": 9, "name": "elm"}],
        "annotations": annotations,
    }


def cvat(*contents):
    images = (f'<image name="{n}.png">{c}</image>' for n, c in zip("abc", contents, strict=False))
    return f"<annotations><version>1.1</version>{''.join(images)}</annotations>"


TAXONOMY = {"result": [{"from_name": "species", "value": {"taxonomy": [["tree", "elm"]]}}]}
BOX = {"from_name": "box", "value": {"x": 1, "y": 1, "rectanglelabels": ["oak"]}}
EXPORTS = {
    "project-1.json": [
        task("a", answer("oak"), answer("oak"), answer("elm", was_cancelled=True)),
        task("b", answer("oak"), TAXONOMY | {"ground_truth": True}),
        task("c"),
    ],
    "min.json": [
        {"image": "/data/local-files/?d=data/a.png", "id": 1, "choice": "oak", "annotator": 1},
        {"image": "/data/local-files/?d=data/b.png", "id": 2, "choice": {"choices": ["elm"]}},
        {"image": "/data/local-files/?d=data/c.png", "id": 3},
    ],
    "labels.json": {"classes": ["elm", "oak"], "labels": {"a": 1.0, "b": {"label": 0}, "c": None}},
    "samples.json": {
        "samples": [
            {"filepath": "data/a.png", "tags": [], "ground_truth": {"label": "oak"}},
            {"filepath": "data/b.png", "tags": [], "ground_truth": {"label": "elm"}},
            {"filepath": "data/c.png", "tags": [], "ground_truth": None},
        ]
    },
    "annotations/coco.json": coco(
        {"image_id": 0, "category_id": 5}, {"image_id": 1, "category_id": 9}
    ),
    "annotations.xml": cvat('<tag label="oak"/>', '<tag label="elm"/><box label="x"/>', ""),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_labels_of_whole_images(source, name):
    source.write(*IMAGES, files={name: EXPORTS[name]})
    for given in (name, "."):
        with pytest.warns(UserWarning, match=r"Left out 1 .*c\.png"):
            assert source.read(given) == "a=oak b=elm"
    assert source.read(name, labelled=False) == "a= b= c="


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.json", [task("a", {"result": [BOX]})], "regions"),
        ("x.json", [task("a", answer("oak", "elm"))], "task 1: the image has several"),
        ("x.json", coco({"image_id": 0, "category_id": 5, "bbox": [0, 0, 1, 1]}), "regions"),
        ("labels.json", coco({"image_id": 0, "category_id": 77}), "77"),
        ("x.json", {"labels": {"a.png": [{"label": "oak", "bounding_box": [0]}]}}, "regions"),
        ("x.xml", cvat('<box label="oak"/>'), "regions"),
        ("x.xml", cvat('<tag label="oak"/><tag label="elm"/>'), "several"),
    ],
)
def test_what_is_not_one_label_for_an_image(source, name, content, cause):
    source.write("monday/a.png", "tuesday/b.png", files={name: content})
    for given in (name, "."):
        with pytest.raises(ValueError, match=f"{name}.*{cause}"):
            source.read(given)


def test_two_people_who_disagree(source):
    source.write("a.png", files={"x.json": [task("a", answer("oak"), answer("elm"))]})
    with pytest.warns(UserWarning, match=r"disagree.*a\.png"):
        assert source.read("x.json") == source.read() == "a=elm a=oak"


def test_one_of_several_questions(source):
    both = {"result": answer("oak")["result"] + answer("sharp", question="focus")["result"]}
    source.write("a.png", files={"x.json": [task("a", both)]})
    with pytest.raises(ValueError, match=r"'focus', 'species'.*--label-column"):
        source.read("x.json")
    assert source.read("x.json", label_column="species") == "a=oak"


def test_cvats_subsets_may_use_the_same_names(source):
    tagged = '<image name="a.png" subset="{}"><tag label="{}"/></image>'.format
    content = f"<annotations>{tagged('Train', 'oak')}{tagged('Test', 'elm')}</annotations>"
    source.write("images/Train/a.png", "images/Test/a.png", files={"annotations.xml": content})
    assert source.read() == "a=elm/test a=oak/train"
