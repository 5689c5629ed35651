import os

import pytest

from emphysema_relearn.demo import make_roi_set
from harness.application import call_in_slicer


@pytest.mark.skipif("SLICER" not in os.environ, reason="SLICER names no application")
def test_a_review_goes_on_after_a_crash_and_from_a_saved_scene(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))  # Other Slicers wipe shared test settings.
    folder, scene = make_roi_set(tmp_path / "études 1").parent, tmp_path / "scène.mrb"
    with pytest.raises(RuntimeError):
        call_in_slicer("relearn.steps:review_save_and_crash", folder, scene)
    resumed = call_in_slicer("relearn.steps:resume_last_set", keep_settings=True)
    assert resumed == {"decided": 3, "errors": []}
    reopened = call_in_slicer("relearn.steps:go_on_in_saved_scene", scene)
    assert reopened == {"decided": 4, "errors": [], "maps": 2}
