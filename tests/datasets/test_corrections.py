"""Files of corrected labels."""

import pytest

from skcl import ImageClassifier
from tests.helpers import write_picture


@pytest.mark.parametrize(
    ("header", "cell", "expected"),
    [
        ("label", "[1]", "[1]"),
        ("suggested", "[1]", "[1]"),
        ("suggested", "['new']", "['new']"),
        ("label", "['1']", "1"),  # a tool's list of one known class
    ],
)
def test_a_name_in_brackets_stays_as_it_is(vit, tmp_path, header, cell, expected):
    paths = [write_picture(tmp_path / f"{seed}.png", seed=seed) for seed in range(3)]
    model = ImageClassifier(vit, "dual").fit(paths, ["oak", "1", "[1]"])
    (tmp_path / "fix.csv").write_text(f"path,{header}\n0.png,{cell}\n")
    model.relabel_from(tmp_path / "fix.csv")
    labels = {image["path"]: image["label"] for image in model.images()}
    assert labels[str(paths[0])] == expected
