import csv

import pytest

from emphysema_llp.cli import main
from emphysema_llp.demo import make_cohort


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phantoms")
    make_cohort(folder, counts=(6, 3), spacing_mm=(5, 3, 3))
    return folder


@pytest.fixture(scope="session")
def model(phantoms):
    assert main(["train", str(phantoms / "cohort.csv"), "--out", str(phantoms / "a.model")]) == 0
    return phantoms / "a.model"


@pytest.fixture
def run(capsys):
    """Run the command, check its exit status, and give what it printed on standard error."""

    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        return capsys.readouterr().err

    return run


@pytest.fixture(scope="session")
def rows():
    def rows(path):
        with path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    return rows
