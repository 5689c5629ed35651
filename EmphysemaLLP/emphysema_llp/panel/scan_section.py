"""Step 1: the CT, its lungs and its zones."""

from typing import Any

import slicer
from slicer.i18n import tr as _

from emphysema_core.scene.panel import Panel
from emphysema_core.scene.section import Button, Section
from emphysema_core.scene.segment_list import add_segment_list
from emphysema_llp.panel.session import Session
from emphysema_llp.panel.texts import RULE_TEXTS

MASKS = "vtkMRMLSegmentationNode", "vtkMRMLLabelMapVolumeNode"


class ScanSection:
    def __init__(self, panel: Panel[Any], session: Session) -> None:
        self.session, self.choices = session, session.choices
        section = Section(panel, _("1. Measure a scan"))
        tip = _("A chest CT in Hounsfield units.")
        section.node("volume", _("CT:"), tip, ["vtkMRMLScalarVolumeNode"], _("Choose a CT"))
        tip = _(
            "A segmentation or label map of the lungs or lobes. Without one, the scan's mask in "
            "the cohort table is used, or else the lungs are found automatically."
        )
        section.node("mask", _("Lungs:"), tip, MASKS, _("Automatic"))
        add_segment_list(section, "mask")
        tip = _("How each lung is cut into an upper, middle and lower zone. Zones are not lobes.")
        section.choice("rule", _("Zones:"), tip, RULE_TEXTS)
        self._add_rule_inputs(section)
        section.buttons(
            Button(
                "measure",
                _("Measure"),
                _("Find the lungs and their six zones, and show densitometry. Needs no model."),
                session.measure,
                session.why_no_scan,
            ),
            Button(
                "correct",
                _("Correct lungs"),
                _("Open the lungs in Segment Editor. Come back here when they are right."),
                self._correct,
                session.why_no_scan,
            ),
            Button(
                "save_lungs",
                _("Save lungs"),
                _("Save the chosen lungs as this scan's mask in the cohort table."),
                self._save_lungs,
                self._why_not_save,
            ),
        )

    def _add_rule_inputs(self, section: Section) -> None:
        tip = _("Two points, at the upper and the lower level, such as carina and pulmonary vein.")
        section.node("levels", _("Levels:"), tip, ["vtkMRMLMarkupsFiducialNode"], _("None"))
        tip = _("Click twice in a slice view: at the upper level and at the lower.")
        section.buttons(Button("place", _("Place two levels"), tip, self._place))
        tip = _("Labels 1 to 3 are right upper, middle and lower; 4 to 6 are left.")
        section.node("zone_map", _("Map:"), tip, ["vtkMRMLLabelMapVolumeNode"], _("None"))
        for name in "levels", "place":
            section.show_when(name, lambda: self._in_use("levels"))
        section.show_when("zone_map", lambda: self._in_use("map"))

    def _in_use(self, rule: str) -> bool:
        model = self.session.model()[0]
        return rule in (self.choices["rule"], model and model.rule)

    def _place(self) -> None:
        scene = slicer.mrmlScene
        points = self.choices.node("levels")
        points = points or scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", _("Levels"))
        points.RemoveAllControlPoints()
        points.SetMaximumNumberOfControlPoints(2)
        points.SetRequiredNumberOfControlPoints(2)
        self.choices.set_node("levels", points)
        slicer.modules.markups.logic().SetActiveList(points)
        slicer.modules.markups.logic().StartPlaceMode(False)

    def _correct(self) -> str:
        session, mask = self.session, self.session.mask
        if not (mask and mask.IsA("vtkMRMLSegmentationNode")):
            mask = session.logic.editLungs(session.volume, mask, case=session.case)
            self.choices.set_node("mask", mask)
        mask.SetDisplayVisibility(True)
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setSegmentationNode(mask)
        editor.setSourceVolumeNode(session.volume)
        return str(_("Measure uses your correction. Save lungs keeps it for the cohort."))

    def _why_not_save(self) -> str:
        if self.session.mask is None:
            return str(_("Correct the lungs first, or choose a segmentation."))
        return "" if self.session.case else str(_("Add this scan to a cohort first."))

    def _save_lungs(self) -> str:
        session = self.session
        assert session.case is not None
        path = session.logic.saveLungs(
            session.cohort.path, session.case.name, session.volume, session.mask, session.segments
        )
        return str(_("Saved as {path}.").format(path=path))
