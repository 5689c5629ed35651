"""Tying volume nodes to the files that tables name: loading from them, and saving for them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from emphysema_core.images import turned
from emphysema_core.scene.job import Job
from emphysema_core.scene.volumes import Voxels, displayed_voxels, file_stem, unused_path
from emphysema_core.volumes import read_scan

# Attributes that tie a volume to a file or DICOM series for as long as it stays unchanged.
SOURCE, SERIES, CHECKSUM = "Emphysema.Source", "Emphysema.Series", "Emphysema.Checksum"


@dataclass(frozen=True)
class ScanFile:
    """A scan that was read as the commands read it, and is not in the scene yet."""

    path: Path
    series: str | None
    voxels: Voxels
    checksum: str

    @classmethod
    def read(cls, path: Path, series: str | None = None) -> "ScanFile":
        """This touches no node, so it can run in a thread."""
        scan = read_scan(path, series)
        native = scan.native_grid
        hu, grid = turned(scan.hu, scan.grid, (native.affine[:3, :3] / native.spacing_mm).T)
        voxels = Voxels.on_grid(np.ascontiguousarray(hu), grid.affine)
        return cls(path, series, voxels, voxels.checksum())

    def add(self, name: str) -> Any:
        node = slicer.vtkMRMLScalarVolumeNode()
        node.SetName(name)
        self.voxels.fill(node)
        _mark_source(node, self.path, self.series, self.checksum)
        return slicer.mrmlScene.AddNode(node)


def loaded_scan(path: Path, series: str | None = None) -> Any:
    """The volume in the scene that came from this file or series, or None."""
    for node in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"):
        source = source_of(node)
        if source and (source[0].resolve(), source[1]) == (path.resolve(), series):
            return node
    return None


def load_scan(job: Job, path: Path, series: str | None, name: str) -> Any:
    """`loaded_scan`, or else a new volume called `name`."""
    if node := loaded_scan(path, series):
        return node
    return job.wait(_("Loading the scan"), lambda: ScanFile.read(path, series)).add(name)


def source_of(node: Any) -> tuple[Path, str | None] | None:
    """The file or DICOM folder, and the series, that the volume came from or was saved as."""
    if node.GetAttribute(SOURCE):
        return Path(node.GetAttribute(SOURCE)), node.GetAttribute(SERIES) or None
    path = _loaded_file(node)
    return (path, None) if path else None


def _loaded_file(node: Any) -> Path | None:
    """The lasting file from which Slicer loaded the volume just as it is displayed."""
    storage = node.GetStorageNode()
    if not storage or not storage.GetFileName():
        return None
    path = Path(storage.GetFullNameFromFileName())
    whole = path.name.lower().endswith((".nrrd", ".nii", ".nii.gz", ".mha")) and path.is_file()
    moved = storage.GetCenterImage() or not storage.GetUseOrientationFromFile()
    changed = moved or node.GetParentTransformNode() or node.GetModifiedSinceRead()
    temporary = path.is_relative_to(slicer.app.temporaryPath)
    return path if whole and not changed and not temporary else None


def _mark_source(node: Any, path: Path, series: str | None, checksum: str) -> None:
    for name, value in (SOURCE, str(path)), (SERIES, series or ""), (CHECKSUM, checksum):
        node.SetAttribute(name, value)


def lasting_file(job: Job, node: Any, folder: Path) -> tuple[Path, str | None]:
    """`source_of` the volume if that holds it as displayed, or else a new file in `folder`."""
    voxels = displayed_voxels(node)
    checksum = job.wait(_("Saving the scan"), voxels.checksum)
    source = source_of(node)
    if source and node.GetAttribute(CHECKSUM) == checksum and source[0].exists():
        return source
    path = _loaded_file(node)
    if path is None:
        path = copy = unused_path(folder, file_stem(node), ".nrrd")
        job.wait(_("Saving the scan"), lambda: voxels.write(copy, compress=True))
    _mark_source(node, path, None, checksum)
    return path, None
