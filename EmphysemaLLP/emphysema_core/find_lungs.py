"""Finding the lungs in a volume or in single slices."""

import numpy as np
from scipy import ndimage

from emphysema_core.errors import InputError
from emphysema_core.lungs import LEFT, RIGHT, Lungs
from emphysema_core.scan import Scan


def find_lungs(scan: Scan) -> Lungs:
    """The right and left lung."""
    sides = np.zeros(scan.hu.shape, np.uint8)
    pixel_mm2 = float(np.prod(scan.grid.spacing_mm[1:]))
    for plane, out in zip(scan.hu, sides, strict=True):
        labels, _ = ndimage.label(ndimage.uniform_filter(plane, 3) < -500)
        keep = np.bincount(labels.ravel()) * pixel_mm2 > 600
        keep[np.r_[0, labels[0], labels[-1], labels[:, 0], labels[:, -1]]] = False
        out[:] = ndimage.minimum_filter(ndimage.maximum_filter(keep[labels], 5), 5)
    if not sides.any():
        raise InputError("No lungs were found. Give a lung mask.")
    columns = np.flatnonzero(sides.max(axis=(0, 1)))
    sides *= np.where(np.arange(sides.shape[2]) < columns.mean(), RIGHT, LEFT).astype(np.uint8)
    return Lungs.cropped(sides)
