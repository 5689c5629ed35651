"""Which of a scan's air spaces are lung, and not the room, the table, the trachea or the bowel."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from emphysema_core.arrays import Array, Box
from emphysema_core.segmentation.coarse import BORDER_HU, PADDING_HU, Coarse
from emphysema_core.segmentation.morphology import (
    IN_PLANE,
    components,
    dilate,
    erode,
    rim,
    spread,
    touching,
)

AIR_HU = -500
# A thin diaphragm, averaged with the air on both sides, still reads above this.
MEMBRANE_HU = -750
# Plain gas reads below this even on scanners that show air at -925 HU.
GAS_HU = -890
VESSEL_CONTRAST_HU = 80
SLICES_JUDGED = 8


@dataclass(frozen=True)
class Sizes:
    """Limits on a space's core: the least that is judged, and more than a trachea or a bowel."""

    least: float
    above_airway: float
    above_bowel: float


VOLUMES_ML, AREAS_CM2 = Sizes(0.5, 100, 700), Sizes(0.4, 6, 80)


@dataclass(frozen=True, eq=False)
class Spaces:
    """All air in the field of view, and the cores that are left when its thin links are worn away.

    `outside` is the edge of the field of view and what lies beyond it.
    """

    air: Array
    lung_cores: Array
    other_cores: Array
    outside: Array

    def cropped(self, box: Box) -> "Spaces":
        return Spaces(*(mask[box].copy() for mask in vars(self).values()))


@dataclass(frozen=True, eq=False)
class _Space:
    """One core. It fills `whole` in `extent`, and `own` in `box`, a few slices with a margin."""

    size: float
    extent: Box
    whole: Array
    box: Box
    own: Array

    def meets(self, mask: Array) -> bool:
        return bool(mask[self.extent][self.whole].any())


def find_spaces(coarse: Coarse) -> Spaces:
    edge = rim(coarse.hu.shape)
    # A cell on the edge of the field of view mixes padding with tissue, and would read as air.
    padding = dilate(touching(coarse.hu <= PADDING_HU + 1, edge, False), IN_PLANE)
    outside = edge | dilate(padding, IN_PLANE)
    air = (coarse.hu < AIR_HU) & ~padding
    cores = erode(air | padding, coarse.neighbours) & air
    # Slice by slice, as the mouth joins the lungs to the room.
    opened = cores & touching(air, outside, False)
    judge = _Judge(coarse, cores, padding)
    cut = judge.mask([s for s in judge.like_lung(judge.spaces(opened)) if judge.cut_by_edge(s)])
    enclosed = judge.spaces(cores & ~opened | cut)
    lungs = judge.like_lung(enclosed)
    largest = max((space.size for space in lungs), default=0)
    others = [space for space in enclosed if not judge.textured(space, largest, GAS_HU)]
    if lungs:
        # Bedding can pass for a cut lung and be larger than an apex, so closed spaces count more.
        main = max(lungs, key=lambda space: space.size * (1 if space.meets(cut) else 6))
        others += [space for space in lungs if not judge.belongs(space, main, cut)]
    other = judge.mask(others) | opened & ~cut
    return Spaces(air, judge.mask(lungs) & ~other, other, outside)


def find_bowel(coarse: Coarse, spaces: Spaces) -> Array:
    """Gas that only a thin diaphragm parts from the lung, so that their cores have joined."""
    dark = erode(coarse.hu < MEMBRANE_HU, coarse.neighbours) & spaces.lung_cores
    judge = _Judge(coarse, dark, spaces.outside)
    parts = judge.spaces(dark) if coarse.linked else []
    largest = max((part.size for part in parts), default=0)
    heights = np.flatnonzero(spaces.lung_cores.any(axis=(1, 2)))
    low = [part for part in parts if part.extent[0].stop < np.quantile(heights, 0.45)]
    gas = judge.mask([part for part in low if not judge.textured(part, largest, GAS_HU - 60)])
    return spread(gas, spaces.air & ~dark, coarse.neighbours, 4)


class _Judge:
    def __init__(self, coarse: Coarse, cores: Array, padding: Array) -> None:
        self.coarse, self.padding = coarse, padding
        self.deep = erode(cores, coarse.neighbours)
        self.limits = VOLUMES_ML if coarse.linked else AREAS_CM2

    def spaces(self, cores: Array) -> list[_Space]:
        coarse = self.coarse
        labels, _ = components(cores, coarse.linked)
        unit = coarse.cell_mm2 * (coarse.spacing_mm[0] / 1000 if coarse.linked else 1 / 100)
        spaces = []
        for label, extent in enumerate(ndimage.find_objects(labels), 1):
            whole = labels[extent] == label
            size = np.count_nonzero(whole) * unit
            if size >= self.limits.least:
                stride = -(-len(whole) // SLICES_JUDGED)
                sampled = slice(extent[0].start + stride // 2, extent[0].stop, stride)
                box = sampled, *coarse.widened(extent, 25)[1:]
                spaces.append(_Space(size, extent, whole, box, labels[box] == label))
        return spaces

    def mask(self, spaces: list[_Space]) -> Array:
        mask = np.zeros(self.deep.shape, bool)
        for space in spaces:
            mask[space.extent] |= space.whole
        return mask

    def like_lung(self, spaces: list[_Space]) -> list[_Space]:
        walled = [space for space in spaces if self._walled(space)]
        largest = max((space.size for space in walled), default=0)
        return [space for space in walled if self.textured(space, largest, GAS_HU)]

    def textured(self, space: _Space, largest: float, gas_hu: float) -> bool:
        """Lung is denser than gas. Where emphysema has undone that, it still has vessels."""
        deep = space.own & self.deep[space.box]
        hu = self.coarse.hu[space.box][deep if deep.any() else space.own]
        median = np.median(hu)
        vessels = np.mean(hu > median + VESSEL_CONTRAST_HU) > 0.035
        sizeable = space.size > min(self.limits.above_airway, largest / 3)
        return bool(
            median > gas_hu or (sizeable and vessels) or space.size > self.limits.above_bowel
        )

    def cut_by_edge(self, space: _Space) -> bool:
        """The room is mostly blank and lies around the body. A lung is dotted, or lies within."""
        hu, own = self.coarse.hu[space.box], space.own
        ball = self._in_plane(4)
        dots = own & (hu - dilate(-dilate(-hu, ball), ball) > 1.5 * VESSEL_CONTRAST_HU)
        solid = erode(hu > BORDER_HU, ball)
        within = _between(solid, 1) | _between(solid, 2)
        fills_field = own.sum() > 0.85 * np.count_nonzero(~self.padding[space.box[0]])
        return bool(
            dilate(dots, self._in_plane(10))[own].mean() > 0.6
            or within[own].mean() > 0.8
            or (fills_field and np.median(hu[own]) > -950)
        )

    def belongs(self, space: _Space, main: _Space, cut: Array) -> bool:
        """More lung lies beside the main space: not below it as bowel, nor behind it as bedding."""
        (heights, rows, _), (main_heights, main_rows, _) = space.extent, main.extent
        small = space.size < main.size / 10
        if space.meets(cut) and space is not main:
            middle = (rows.start + rows.stop) / 2
            slight = space.size < main.size * (0.1 if main.meets(cut) else 0.4)
            if slight or not main_rows.start <= middle <= main_rows.stop:
                return False
        lowest = main_heights.start + small * len(main.whole) / 3
        level = heights.stop > lowest and heights.start < main_heights.stop
        return level or not self.coarse.linked

    def _walled(self, space: _Space) -> bool:
        """Thick tissue lies around a lung, but only a thin shell around the foam of a table."""
        near, far = (dilate(space.own, self._in_plane(mm)) for mm in (6, 11))
        around = self.coarse.hu[space.box][far & ~near & ~self.padding[space.box]]
        gaps = np.count_nonzero(around < BORDER_HU)
        return bool(gaps <= max(0.38 * around.size, 0.02 * space.own.sum()))

    def _in_plane(self, mm: float) -> tuple[int, ...]:
        return 0, *self.coarse.steps(mm)[1:]


def _between(mask: Array, axis: int) -> Array:
    before = np.cumsum(mask, axis)
    return np.asarray((before > 0) & (before < before.max(axis, keepdims=True)))
