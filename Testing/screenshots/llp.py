"""Take the pictures of docs/llp-tutorial.md in the application that SLICER names.

With `--ct` and `--model`, take the README's picture instead.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))


def open_panel():
    import slicer

    from application.steps import install_extras
    from harness.camera import arrange_window

    install_extras()
    slicer.util.selectModule("EmphysemaLLP")
    arrange_window()
    return slicer.util.getModuleWidget("EmphysemaLLP")


def tutorial():
    import qt

    from harness.camera import forget_samples, snap
    from harness.user import click

    forget_samples()
    panel = open_panel()
    panel.openSample()
    unseen, study = panel.session.volume, Path(tempfile.gettempdir()) / "phantom study"
    shutil.copytree(panel.session.cohort.path.parent, study, dirs_exist_ok=True)
    panel.ui["cohort"].setCurrentPath(str(study / "cohort.csv"))
    snap("llp-measure")

    panel.cohort.section.box.collapsed = False
    panel.ui["scans"].setCurrentRow(0)
    panel.ui["scans"].itemActivated(panel.ui["scans"].currentItem())
    snap("llp-score", panel.ui["score_note"])

    panel.cohort.section.box.collapsed = True
    panel.training.section.box.collapsed = False
    model = study / "cohort.model"
    qt.QFileDialog = type("Answer", (), {"getSaveFileName": lambda *arguments: str(model)})
    click(panel, "train")
    snap("llp-train")

    panel.training.section.box.collapsed = True
    panel.session.choose_scan(unseen)
    click(panel, "predict")
    snap("llp-predict", panel.ui["export"])
    shutil.rmtree(study)


def overview(ct, model):
    from emphysema_core.cohort import read_cases
    from harness.camera import snap

    panel = open_panel()
    panel.session.choose_scan(panel.logic.loadScan(read_cases(ct)[0]))
    panel.ui["model"].setCurrentPath(model)
    panel.ui["predict"].click()
    snap("overview", panel.ui["export"])


if __name__ == "__main__":
    from harness.application import call_in_slicer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ct", type=Path)
    parser.add_argument("--model", type=Path)
    arguments = parser.parse_args()
    if arguments.ct:
        call_in_slicer(
            "screenshots.llp:overview", arguments.ct.resolve(), arguments.model.resolve()
        )
    else:
        call_in_slicer("screenshots.llp:tutorial")
