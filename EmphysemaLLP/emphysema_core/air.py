"""What air reads on a scan. It should be -1000 HU, but scanners differ by tens of HU."""

import numpy as np

from emphysema_core.lungs import Lungs
from emphysema_core.scan import Scan
from emphysema_core.volumes import PADDING_HU

TRUE_AIR_HU = -1000.0
BLOCK = 8
SLICES = 12
FEWEST_BLOCKS = 12
BRIGHTEST_AIR_HU = -850
DARKEST_SKIN_HU = -300


def air_hu(scan: Scan, lungs: Lungs) -> float:
    """The level of the air in front of the chest, or NaN if the scan shows too little of it."""
    slices, rows, columns = lungs.box
    height, width = rows.start // BLOCK, (columns.stop - columns.start) // BLOCK
    chosen = np.unique(np.linspace(slices.start, slices.stop - 1, SLICES).astype(int))
    top, right = rows.start - height * BLOCK, columns.start + width * BLOCK
    front = scan.hu[chosen, top : rows.start, columns.start : right]
    tiles = front.reshape(len(chosen), height, BLOCK, width, BLOCK).swapaxes(2, 3)
    tiles = tiles.reshape(len(chosen), height, width, BLOCK**2)
    # Noise and sharpening leave a block's mean alone, and the median passes over clothes.
    means = tiles.mean(axis=3)
    skin = means > DARKEST_SKIN_HU
    outside = (np.cumsum(skin, axis=1) == 0) & skin.any(axis=1, keepdims=True)
    padding = (tiles == PADDING_HU).mean(axis=3) > 0.6
    air = means[outside & ~padding & (means < BRIGHTEST_AIR_HU)]
    return float(np.median(air)) if len(air) >= FEWEST_BLOCKS else np.nan
