"""Input past a stated limit is refused under a cap on memory and on time."""

import subprocess
import sys
import zipfile

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (500 << 20, 500 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
from emphysema_llp.cli import main
sys.exit(main())
"""


def terabyte_scan(folder):
    (folder / "huge.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nspace: left-posterior-superior\n"
        "sizes: 8000 8000 8000\nspace directions: (1,0,0) (0,1,0) (0,0,1)\n"
        "endian: little\nencoding: raw\nspace origin: (0,0,0)\n\n"
    )
    return "measure", folder / "huge.nrrd"


def long_table(folder):
    (folder / "huge.csv").write_text("ct\n" + "a.nrrd\n" * 3_000_000)
    return "measure", folder / "huge.csv"


def gigabyte_table(folder):
    with (folder / "huge.csv").open("wb") as file:
        file.truncate(2 << 30)
    return "measure", folder / "huge.csv"


def swelling_model(folder):
    with (
        zipfile.ZipFile(folder / "huge.model", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as model,
        model.open("header.json", "w") as header,
    ):
        for _ in range(520):
            header.write(bytes(1 << 20))
    return "predict", folder / "huge.model", folder


@pytest.mark.parametrize("make", [terabyte_scan, long_table, gigabyte_table, swelling_model])
def test_the_refusal_is_quick_and_small(tmp_path, make):
    command = [sys.executable, "-c", CAPPED, *make(tmp_path), "--out", tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "huge." in done.stderr and "limit" in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "out").exists()
