import pytest
from slicer import packaging

from emphysema_core.scene.results import Results, table_rows
from harness.user import click, save_and_reopen, shown_layers

pytestmark = pytest.mark.usefixtures("quick_worker")


def test_training_then_predicting_goes_on_in_a_reopened_scene(panel, cohort, answers, tmp_path):
    panel.ui["cohort"].setCurrentPath(str(cohort))
    answers.paths.append(tmp_path / "modèle")
    click(panel, "train", may_doubt=True)
    assert len(table_rows(Results("Emphysema LLP training").get("table"))) > 1
    save_and_reopen(tmp_path / "scene.mrb")
    assert panel.ui["model"].currentPath == str(tmp_path / "modèle.model")

    click(panel, "predict", may_doubt=True)
    volume, result = panel.session.volume, panel.logic.result
    extents = {row["region"]: row["extent_percent"] for row in table_rows(result(volume, "table"))}
    assert extents["right_upper"] > 40 > 15 > extents["left_lower"]
    assert shown_layers() == (volume, None, result(volume, "emphysema"))
    assert result(volume, "emphysema 3D").GetPolyData().GetNumberOfPoints()
    panel.ui["overlay"].setCurrentIndex(3)
    assert shown_layers() == (volume, result(volume, "probability"), None)
    panel.ui["overlay"].setCurrentIndex(4)
    assert shown_layers()[2] is result(volume, "bags") is not None

    panel.ui["rater"].setText("first")
    click(panel, "score")
    assert [result(volume, role) for role in ("table", "emphysema", "emphysema 3D")] == [None] * 3


def test_evaluating_shows_the_agreement_and_opens_the_report(panel, cohort, answers, tmp_path):
    panel.ui["cohort"].setCurrentPath(str(cohort))
    answers.paths.append(tmp_path)
    click(panel, "evaluate", may_doubt=True)
    assert answers.opened == [(tmp_path / "cohort evaluation/report.html").as_posix()]
    rows = table_rows(Results("Emphysema LLP cohort").get("agreement"))
    assert "right_upper" in {row["region"] for row in rows}
    panel.ui["rater"].setText("first")
    click(panel, "rescore")
    assert panel.ui["question"].text.startswith("1 of ")


def test_one_bad_scan_is_named_and_the_rest_are_measured(panel, cohort, answers, tmp_path):
    cohort.with_name("scan 1.nrrd").write_bytes(b"NRRD")
    panel.ui["cohort"].setCurrentPath(str(cohort))
    answers.paths.append(tmp_path)
    click(panel, "measure_all", warning="scan 1.nrrd")
    rows = table_rows(Results("Emphysema LLP cohort").get("regions"))
    assert {row["scan"] for row in rows} == {"scan 0", "scan 2", "scan 3"}


def test_declining_the_packages_writes_nothing(panel, cohort, answers, tmp_path, monkeypatch):
    def decline(*arguments, **options):
        raise RuntimeError("User declined package installation")

    monkeypatch.setattr(packaging, "pip_check", lambda requirements: False)
    monkeypatch.setattr(packaging, "pip_ensure", decline)
    panel.ui["cohort"].setCurrentPath(str(cohort))
    answers.paths.append(tmp_path / "a.model")
    click(panel, "train", warning="-m pip install")
    assert not (tmp_path / "a.model").exists()


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 cut short"])
def test_a_damaged_model_disables_predict_and_says_so(panel, tmp_path, content):
    (tmp_path / "a.model").write_bytes(content)
    panel.ui["model"].setCurrentPath(str(tmp_path / "a.model"))
    assert not panel.ui["predict"].enabled
    assert "a.model" in panel.ui["predict"].toolTip
