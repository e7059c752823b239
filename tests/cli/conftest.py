import pytest

from commands import X, Y
from madprune._cli import main


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(kind=Y).to_csv("data.csv", index=False)
    return tmp_path


@pytest.fixture
def run(capsys):
    def run(line):
        status = main([*line.split(), "--debug"])
        assert status == 0
        return capsys.readouterr().out

    return run


@pytest.fixture
def refusal(capsys):
    def refusal(line):
        assert main(line.split()) == 2
        out, err = capsys.readouterr()
        assert not out
        assert all(said.startswith("madprune: ") for said in err.splitlines())
        return err.splitlines()[-1]

    return refusal
