"""Voxels and their place in the patient, from NRRD, NIfTI and MetaImage files."""

import math
import re
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from emphysema_core.arrays import Array
from emphysema_core.errors import InputError
from emphysema_core.scan import Grid

READERS = {
    ".nrrd": "NrrdImageIO",
    ".nhdr": "NrrdImageIO",
    ".nii": "NiftiImageIO",
    ".nii.gz": "NiftiImageIO",
    ".mha": "MetaImageIO",
    ".mhd": "MetaImageIO",
}
MOST_VOXELS = 2_000_000_000
# Deflate cannot pack more bytes than this into one.
BEST_COMPRESSION = 1032
# No reconstruction reaches this far below air; scanners pad with -2000 or less.
PADDING_BELOW_HU = -1500
PADDING_HU = -1024
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
# Rows are superior, posterior and left, in RAS.
SCAN_AXES = np.array([[0, 0, 1], [0, -1, 0], [-1, 0, 0]])


@dataclass(frozen=True, eq=False)
class Image:
    """`voxels` has the three axes of `grid`, and a fourth if a voxel holds several values."""

    voxels: Array
    grid: Grid
    header: dict[str, str]


class _Buffer:
    """Lends an image's memory to numpy. SimpleITK's own view does not keep the image alive."""

    def __init__(self, image: sitk.Image) -> None:
        self.image = image
        self.__array_interface__ = sitk.GetArrayViewFromImage(image).__array_interface__


def image_ending(path: Path) -> str:
    """The ending by which `path` is one of the formats in `READERS`, or an empty string."""
    return next((ending for ending in READERS if path.name.lower().endswith(ending)), "")


def image_files(path: Path) -> list[Path]:
    """The file, and the one that holds its voxels if that is another."""
    if image_ending(path) not in READERS.keys() - {".nii", ".nii.gz"}:
        return [path]
    with path.open("rb") as file:
        header = re.split(rb"\r?\n\r?\n", file.read(1 << 20), maxsplit=1)[0]
    found = re.search(rb"(?im)^(?:data ?file:|ElementDataFile *=) *(.*?)\s*$", header)
    name = found[1].decode(errors="replace") if found else "LOCAL"
    return [path] if name.upper() == "LOCAL" else [path, path.parent / name]


def check_size(path: Path, voxels: int) -> None:
    if voxels > MOST_VOXELS:
        raise InputError(
            f"{path} claims {voxels:,} voxels, and the limit is {MOST_VOXELS:,}. "
            "If the file is sound, crop it to the chest."
        )


def read_image(path: Path) -> Image:
    """The file's voxels as they are stored, read-only."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not image_ending(path):
        raise InputError(f"{path} is not a NRRD, NIfTI or MetaImage file. Save it as one of these.")
    reader = sitk.ImageFileReader()
    reader.SetImageIO(READERS[image_ending(path)])
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        header = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
        grid = _grid(path, reader, header)
        count = math.prod(grid.shape) * reader.GetNumberOfComponents()
        check_size(path, count)
        if count > BEST_COMPRESSION * image_files(path)[-1].stat().st_size:
            raise EOFError
        voxels = np.asarray(_Buffer(reader.Execute()))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}.") from error
    except (RuntimeError, EOFError) as error:
        raise InputError(
            f"{path} is damaged or cut short, or is not what its ending says. "
            "Copy or export it again."
        ) from error
    values = (-1,) if reader.GetNumberOfComponents() > 1 else ()
    return Image(voxels.reshape(grid.shape + values), grid, header)


def _grid(path: Path, reader: sitk.ImageFileReader, header: dict[str, str]) -> Grid:
    size, dimensions = reader.GetSize(), reader.GetDimension()
    if math.prod(size[3:]) > 1:
        raise InputError(f"{path} is 4D: it holds several volumes. Save the one to be measured.")
    kept = min(dimensions, 3)
    steps = np.reshape(reader.GetDirection(), (dimensions, -1)) * reader.GetSpacing()
    lps = np.eye(4)
    lps[:kept, :kept] = steps[:kept, :kept]
    lps[:kept, 3] = reader.GetOrigin()[:kept]
    return patient_grid(path, (*size, 1)[2::-1], lps[:, [2, 1, 0, 3]])


def patient_grid(path: Path, shape: tuple[int, ...], lps: Array) -> Grid:
    """The grid whose array indices `lps` takes to LPS millimetres, if it is a possible one."""
    grid = Grid(shape, LPS_TO_RAS @ lps)
    if not np.isfinite(lps).all() or grid.voxel_ml * 1000 <= 0.5 * grid.spacing_mm.prod():
        raise InputError(f"{path} has an impossible voxel size or orientation. Export it again.")
    return grid


def turned(voxels: Array, grid: Grid, axes: Array = SCAN_AXES) -> tuple[Array, Grid]:
    """A view whose axes run most nearly along the rows of `axes`, and its grid."""
    cosines = axes @ (grid.affine[:3, :3] / grid.spacing_mm)
    order = max(permutations(range(3)), key=lambda order: abs(cosines[range(3), order]).sum())
    voxels = voxels.transpose(*order, *range(3, voxels.ndim))
    affine = grid.affine[:, [*order, 3]]
    for axis in np.flatnonzero(cosines[range(3), order] < 0).tolist():
        voxels = np.flip(voxels, axis)
        affine[:, 3] += affine[:, axis] * (voxels.shape[axis] - 1)
        affine[:, axis] *= -1
    return voxels, Grid(voxels.shape[:3], affine)


def whole_hu(values: Array, hu: Array) -> None:
    """Fill the int16 array `hu` with `values`, rounded, and with padding as `PADDING_HU`."""
    if values.dtype != np.int16:
        values = np.nan_to_num(values.astype(np.float32), copy=False, nan=PADDING_HU)
        values = values.clip(-32768, 32767, out=values).round(out=values)
    hu[...] = values
    np.copyto(hu, PADDING_HU, where=hu < PADDING_BELOW_HU)
