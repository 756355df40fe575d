import pytest

from skcl.cli import main


@pytest.fixture
def skcl(capsys):
    """Run a command and return its output, or with ``fails=`` check its one message."""

    def run(*arguments, fails=None):
        capsys.readouterr()
        status = main(list(map(str, arguments)))
        run.out, run.err = capsys.readouterr()
        assert status == (0 if fails is None else 1), run.err
        if fails is not None:
            assert not run.out
            assert run.err.count("skcl: error") == 1
            assert fails in run.err
        return run.out

    return run


@pytest.fixture
def model(tmp_path):
    return tmp_path / "model.skcl"
