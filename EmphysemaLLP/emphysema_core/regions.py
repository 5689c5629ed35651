"""The six zones, and the named regions that are made of them."""

import math

import numpy as np

from emphysema_core.arrays import Array
from emphysema_core.errors import InputError
from emphysema_core.lungs import LEFT, LOBES, RIGHT, UNKNOWN_SIDE, Lungs
from emphysema_core.rules import RULES, THIRDS
from emphysema_core.scan import Scan
from emphysema_core.threads import blocks, in_threads

ZONES = ("right_upper", "right_middle", "right_lower", "left_upper", "left_middle", "left_lower")
REGIONS = (*ZONES, "right_lung", "left_lung", "both_lungs")

# A lung is cut off if an end slice of the scan holds this share of its largest cross-section.
CUT_OFF_SHARE = 0.3
LUNG_BELOW_HU = -600
SLICES_PER_TASK = 16
# A lung voxel is in one of the six zones, or else in the rest of its side.
PARTS = len(ZONES) + UNKNOWN_SIDE
REGION_PARTS: dict[str, tuple[int, ...]] = {
    **{name: (zone,) for zone, name in enumerate(ZONES, 1)},
    "right_lung": (1, 2, 3, len(ZONES) + RIGHT),
    "left_lung": (4, 5, 6, len(ZONES) + LEFT),
    "both_lungs": tuple(range(1, PARTS + 1)),
}


def split_zones(
    scan: Scan, lungs: Lungs, rule: str, levels_mm: tuple[float, float] | None = None
) -> Array:
    """Labels 1 to 6 in `lungs.box`, in the order of `ZONES`, and 0 where no zone can be made.

    The rules of `THIRDS` cut each whole lung by itself. `levels` cuts both lungs at two
    superior coordinates. Cuts are level in patient space, however the grid is tilted.
    """
    if rule not in (*THIRDS, "levels"):
        raise InputError(f"Zones cannot be cut by '{rule}'. Choose from {', '.join(RULES)}.")
    tilt, base_mm = _tilt(scan, lungs)
    slices = np.arange(len(lungs.sides), dtype=np.int16)[:, None, None]
    zones = np.zeros_like(lungs.sides)
    for side, upper_zone in ((RIGHT, 1), (LEFT, 4)):
        lung = lungs.sides == side
        if rule == "levels":
            cuts = (_checked_levels(levels_mm) - base_mm) / scan.grid.affine[2, 0]
        elif lung.any() and not is_cut_off(scan, lungs, lung):
            counts = _voxels_by_height(lung, np.rint(tilt).astype(np.int16))
            cuts = np.array(THIRDS[rule].cuts(counts.tolist()))
        else:
            continue
        zone = np.full_like(zones, upper_zone)
        for cut in cuts:
            zone += slices < np.ceil(cut - tilt).clip(0, len(slices)).astype(np.int16)
        zone *= lung
        zones += zone
    return zones


def is_cut_off(scan: Scan, lungs: Lungs, lung: Array) -> bool:
    """Whether a mask in the box stops short: past a wide end there is only air, or no scan."""
    areas = np.array([np.count_nonzero(plane) for plane in lung])
    for end, step in zip(np.flatnonzero(areas)[[0, -1]], (-1, 1), strict=True):
        beyond = lungs.box[0].start + end + step
        if areas[end] > CUT_OFF_SHARE * areas.max() and (
            not 0 <= beyond < len(scan.hu)
            or np.median(scan.hu[beyond][lungs.box[1:]][lung[end]]) < LUNG_BELOW_HU
        ):
            return True
    return False


def part_labels(lungs: Lungs, zones: Array) -> tuple[Array, dict[str, tuple[int, ...]]]:
    """One label volume in `lungs.box`, and the labels that make up each region and given lobe."""
    labels = lungs.sides + np.uint8(len(ZONES))
    np.copyto(labels, zones, where=zones > 0, casting="unsafe")
    parts = dict(REGION_PARTS)
    if lungs.lobes is not None:
        labels += lungs.lobes.astype(np.uint8) * np.uint8(PARTS)
        offsets = range(0, PARTS * (len(LOBES) + 1), PARTS)
        parts = {name: tuple(o + p for o in offsets for p in own) for name, own in parts.items()}
        for name, offset in zip(LOBES, offsets[1:], strict=True):
            parts[name] = tuple(offset + part for part in REGION_PARTS["both_lungs"])
    labels *= lungs.sides > 0
    return labels, parts


def tally(
    lungs: Lungs, zones: Array, *binned: tuple[Array, range], weights: Array | None = None
) -> dict[str, Array]:
    """For each region and given lobe, the joint histogram of volumes that cover `lungs.box`.

    Each volume comes with the range of its whole values. With none, the voxels are only counted.
    """
    labels, parts = part_labels(lungs, zones)
    shape = max(parts["both_lungs"]) + 1, *(len(values) for _, values in binned)

    def count(block: slice) -> Array:
        inside = labels[block] > 0
        cells = labels[block][inside].astype(np.intp)
        for volume, values in binned:
            cells *= len(values)
            cells += volume[block][inside]
            cells -= values.start
        own = None if weights is None else weights[block][inside]
        return np.bincount(cells, own, math.prod(shape))

    total = sum(in_threads(count, blocks(len(labels), SLICES_PER_TASK)), np.array(0)).reshape(shape)
    return {region: total[list(own)].sum(axis=0) for region, own in parts.items()}


def _checked_levels(levels_mm: tuple[float, float] | None) -> Array:
    if levels_mm is None or not np.isfinite(levels_mm).all() or levels_mm[0] == levels_mm[1]:
        raise InputError(
            "Zones by levels need two different heights: give upper_level_mm and lower_level_mm."
        )
    return np.array(levels_mm, float)


def _tilt(scan: Scan, lungs: Lungs) -> tuple[Array, float]:
    """How many slices each column of the box lies above the lowest, and that one's height in mm."""
    rows, columns = np.ogrid[lungs.box[1:]]
    per_slice, per_row, per_column, origin = scan.grid.affine[2]
    heights_mm = per_slice * lungs.box[0].start + per_row * rows + per_column * columns + origin
    return (heights_mm - heights_mm.min()) / per_slice, float(heights_mm.min())


def _voxels_by_height(lung: Array, tilt: Array) -> Array:
    spread = int(tilt.max()) + 1
    counts = np.zeros(len(lung) + spread, int)
    for index, plane in enumerate(lung):
        counts[index : index + spread] += np.bincount(tilt[plane], minlength=spread)
    return counts
