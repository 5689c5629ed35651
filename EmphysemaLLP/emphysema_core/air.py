"""What air reads on a scan. It should be -1000 HU, but scanners differ by tens of HU."""

import numpy as np

from emphysema_core.lungs import Lungs
from emphysema_core.scan import Scan

TRUE_AIR_HU = -1000.0
BLOCK = 8
SLICES = 12
FEWEST_BLOCKS = 12
MOST_BLOCKS_FROM_SKIN = 8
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
    # Where a scanner clips the noise, a mean reads too high, while a median shifts with the noise.
    levels = (tiles.mean(axis=3) + np.median(tiles, axis=3)) / 2
    skin = levels > DARKEST_SKIN_HU
    first_skin = np.where(skin, np.arange(height)[:, None], np.inf).min(1, initial=np.inf)
    ahead = first_skin[:, None] - np.arange(height)[:, None]
    outside = (ahead > 0) & (ahead <= MOST_BLOCKS_FROM_SKIN)
    padding = (tiles == tiles.min(axis=3, keepdims=True)).mean(axis=3) > 0.6
    air = levels[outside & ~padding & (levels < BRIGHTEST_AIR_HU)]
    return float(np.median(air)) if len(air) >= FEWEST_BLOCKS else np.nan
