"""Installing with pip into a clean environment. This downloads, so it runs with the full tests."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif("SLICER" not in os.environ, reason="slow: runs when SLICER is set")
ROOT = Path(__file__).parents[2]
MAKE_ROIS = "from emphysema_relearn.demo import make_roi_set; make_roi_set('rois')"


@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_both_commands_do_their_main_job_outside_the_checkout(tmp_path, source):
    def run(*command):
        subprocess.run(command, cwd=tmp_path, check=True)

    scripts = tmp_path / "clean" / ("Scripts" if os.name == "nt" else "bin")
    run(sys.executable, "-m", "venv", "clean")
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run("git", "clone", "--quiet", ROOT, "clone")
        run(scripts / "pip", "wheel", "--quiet", "--no-deps", "./clone")
        [requirement] = tmp_path.glob("*.whl")
    run(scripts / "pip", "install", "--quiet", requirement)

    run(scripts / "emphysema-llp", "demo", "--out", "demo")
    run(scripts / "python", "-c", MAKE_ROIS)
    run(scripts / "emphysema-relearn", "train", "rois/rois.csv", "--out", "rois.model")
    scan = "rois/simulated-chest-3.nrrd"
    run(scripts / "emphysema-relearn", "classify", "rois.model", scan, "--out", "classes")
    assert "extent_percent" in (tmp_path / "demo/regions.csv").read_text(encoding="utf-8")
    assert (tmp_path / "classes/simulated-chest-3/classes.nrrd").exists()
