"""Classified lungs: from the files that the worker wrote, to nodes, to the views."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from emphysema_core.colours import rgb
from emphysema_core.scene import views
from emphysema_core.scene.results import Results, read_rows
from emphysema_core.scene.surfaces import surface_of
from emphysema_core.scene.volumes import Voxels
from emphysema_core.survey_report import DENSITY_HEADERS
from emphysema_relearn.classification import MAPS
from emphysema_relearn.legend import class_colours, share_headers

OWNER = "Emphysema Relearn"
HEALTHY = "normal"
SIDE_BY_SIDE = 7301
# A group of their own, so that linking the two leaves the usual views alone.
VIEW = """<item><view class="vtkMRMLSliceNode" singletontag="Relearn {role}">
<property name="orientation" action="default">Axial</property>
<property name="viewlabel" action="default">{label}</property>
<property name="viewgroup" action="default">{group}</property></view></item>"""
LAYOUT = """<layout type="vertical" split="true"><item splitSize="650"><layout type="horizontal">
{views}</layout></item>
<item splitSize="350">
<view class="vtkMRMLTableViewNode" singletontag="TableView1"/></item></layout>"""


@dataclass(frozen=True)
class ClassMaps:
    """The label maps of one scan by role, meshes by class, and a point in the lungs."""

    classes: list[str]
    maps: dict[str, Voxels]
    meshes: dict[str | None, Any]
    rows: list[dict[str, Any]]
    middle: list[float]

    @classmethod
    def read(cls, folder: Path, classes: list[str], compared: bool) -> "ClassMaps":
        """This touches no node, so it can run in a thread."""
        maps = {role: Voxels.read(folder / f"{role}.nrrd") for role in MAPS[: 1 + compared]}
        main = maps["classes"]
        values = {None: None} | {name: at for at, name in enumerate(classes, 1) if name != HEALTHY}
        meshes = {name: surface_of(main, value) for name, value in values.items()}
        inside = np.argwhere(main.array[::3, ::3, ::3]) * 3
        k, j, i = (
            np.quantile(inside, (0.5, 0.5, 0.25), axis=0).diagonal() if len(inside) else (0,) * 3
        )
        middle = (main.ijk_to_world @ [round(i), round(j), round(k), 1])[:3].tolist()
        return cls(classes, maps, meshes, read_rows(folder.parent / "regions.csv"), middle)

    def show(self, volume: Any, simulated: bool) -> Any:
        """Replace the scan's results, show them, and return the table."""
        results = Results(OWNER, volume)
        results.clear()
        colours = {name: rgb(code) for name, code in class_colours(self.classes).items()}
        names = {"classes": _("Classes"), "compared": _("Compared")}
        note = _(" (simulated model)") * simulated
        for role, voxels in self.maps.items():
            results.labels(role, names[role] + note, voxels, colours)
        for name, mesh in self.meshes.items():
            colour, opacity = (colours[name], 0.8) if name else ((0.9, 0.9, 0.9), 0.2)
            title = f"{name}{note} 3D" if name else _("Lungs 3D")
            results.surface(f"{name or ''} 3D", title, mesh, colour, opacity)
        titles = {
            "region": _("Region"),
            **share_headers(self.classes, "compared" in self.maps),
            **DENSITY_HEADERS,
        }
        table = results.table("table", _("Table") + note, [titles | row for row in self.rows])
        for column, title in titles.items():
            table.SetColumnTitle(column, title)
        views.show_table(table)
        views.show_scan(volume, results.get("classes"))
        if "compared" in self.maps:
            _side_by_side(results)
        views.jump_to(self.middle)
        views.frame_in_3d(results.get(" 3D"))
        return table


def _side_by_side(results: Results) -> None:
    """Two linked views over the table: the compared model on the left, the model on the right."""
    labels = {"compared": _("Compared"), "classes": _("Model")}
    for layout in slicer.util.getNodesByClass("vtkMRMLLayoutNode"):
        if not layout.IsLayoutDescription(SIDE_BY_SIDE):
            both = (
                VIEW.format(role=r, label=text, group=SIDE_BY_SIDE) for r, text in labels.items()
            )
            layout.AddLayoutDescription(SIDE_BY_SIDE, LAYOUT.format(views="".join(both)))
        layout.SetViewArrangement(SIDE_BY_SIDE)
        views.show_scan(results.scan, results.get("classes"))
        for role in labels:
            layers = slicer.mrmlScene.GetSingletonNode(
                f"Relearn {role}", "vtkMRMLSliceCompositeNode"
            )
            if layers:
                layers.SetLabelVolumeID(results.get(role).GetID())
                layers.SetLinkedControl(True)
                layers.SetHotLinkedControl(True)
