"""Reasons for a person to look at a mask that was found automatically."""

import numpy as np

from emphysema_core.arrays import Array
from emphysema_core.lungs import LEFT, RIGHT, UNKNOWN_SIDE, Lungs
from emphysema_core.regions import is_cut_off
from emphysema_core.scan import Scan

ADULT_LUNGS_ML = (1500, 10000)
LOPSIDED = 2
# Vessels make up about a twentieth of a lung.
MOST_SOLID_SHARE = 0.1


def find_doubts(scan: Scan, lungs: Lungs, cropped: bool, airways: Array) -> tuple[str, ...]:
    """`cropped` says that the lungs reach the edge of the field of view."""
    right, left, unknown = (
        np.count_nonzero(lungs.sides == side) * scan.grid.voxel_ml
        for side in (RIGHT, LEFT, UNKNOWN_SIDE)
    )
    part = is_cut_off(scan, lungs, lungs.sides)
    hu = scan.hu[lungs.box][:, ::2, ::2][lungs.sides[:, ::2, ::2] > 0]
    low, high = ADULT_LUNGS_ML
    checks = {
        "Right and left cannot be told apart.": unknown,
        "Only one lung was found.": not unknown and not (right and left),
        "One lung is more than twice as large as the other.": (
            not part and 0 < LOPSIDED * min(right, left) < max(right, left)
        ),
        "The scan holds only part of the lungs.": part and not scan.planar,
        "The field of view cuts the lungs.": cropped,
        "The lungs' volume is unusual for an adult breathing in.": (
            not (part or cropped) and not low < right + left + unknown < high
        ),
        "The trachea was not found, so airways may count as lung.": (
            not (part or scan.planar or airways.any())
        ),
        "Over a tenth of the mask is dense: consolidation, fibrosis or a mass.": (
            np.count_nonzero(hu > -400) > MOST_SOLID_SHARE * hu.size
        ),
    }
    return tuple(doubt for doubt, holds in checks.items() if holds)
