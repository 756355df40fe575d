"""What holds for the options of every command."""

import pytest

from skcl.cli import main


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("learn m a --label-column miner --label-column=rust", "--label-column"),
        ("learn m --group one a --group two", "--group"),
        ("predict m --top-k 1 a --top-k 3", "--top-k"),  # the first is the default
        ("relabel m --to oak a.png --to elm", "--to"),
        ("forget m --batch monday --batch tuesday", "--batch"),
    ],
)
def test_an_option_of_one_value_is_refused_twice(command, flag, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(command.split())
    assert f"{flag}: is given twice" in capsys.readouterr().err


def test_options_of_several_values_may_come_again(skcl, model, photos):
    options = "--no-label", "red", "--no-label", "blue", "--layout", "class", "--dry-run"
    assert "8 images in 1 class" in skcl("learn", model, *options, photos / "day")
