"""The test that Slicer's Reload and Test button and its self-test module run."""

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from emphysema_core.scene.results import table_rows
from emphysema_relearn.demo import WRONG_LABELS
from emphysema_relearn.panel.logic import EmphysemaRelearnLogic


class EmphysemaRelearnTest(ScriptedLoadableModuleTest):  # type: ignore[misc]
    """Needs no extra package and no network."""

    def setUp(self) -> None:
        slicer.mrmlScene.Clear()

    def runTest(self) -> None:
        self.setUp()
        self.test_reviewed_rois_teach_a_model_where_a_new_phantom_is_diseased()

    def test_reviewed_rois_teach_a_model_where_a_new_phantom_is_diseased(self) -> None:
        logic = EmphysemaRelearnLogic()
        unseen = logic.sampleData()
        self.assertGreaterEqual(logic.findConflicts(), WRONG_LABELS)
        logic.review()
        while logic.conflict():
            logic.remove()
        model = logic.train(logic.roiSet().table.with_suffix(".model"))

        rows = table_rows(logic.classify(model, unseen))

        healthy = {row["region"]: row["normal_percent"] for row in rows}
        self.assertGreater(healthy["left_lower"], healthy["right_upper"] + 30)
        self.delayDisplay("Test passed")
