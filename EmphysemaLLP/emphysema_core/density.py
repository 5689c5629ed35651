"""Standard densitometry, on the scan's own voxels and with no smoothing."""

import numpy as np

from emphysema_core.arrays import Array
from emphysema_core.lungs import Lungs
from emphysema_core.regions import part_labels
from emphysema_core.scan import Scan

COLUMNS = ("volume_ml", "mean_hu", "laa950_percent", "laa910_percent", "perc15_hu")


def densitometry(scan: Scan, lungs: Lungs, zones: Array) -> dict[str, dict[str, float | None]]:
    """`COLUMNS` for the nine regions and any lobes. A region without voxels has None in each."""
    labels, parts = part_labels(lungs, zones)
    inside = labels > 0
    values = scan.hu[lungs.box][inside]
    hu = np.arange(int(values.min()), int(values.max()) + 1)
    bins = labels[inside].astype(np.intp)
    bins *= len(hu)
    bins += values
    bins -= hu[0]
    rows = max(parts["both_lungs"]) + 1
    histograms = np.bincount(bins, minlength=rows * len(hu)).reshape(rows, len(hu))
    return {
        region: _figures(hu, histograms[list(own)].sum(axis=0), scan.grid.voxel_ml)
        for region, own in parts.items()
    }


def _figures(hu: Array, counts: Array, voxel_ml: float) -> dict[str, float | None]:
    total = int(counts.sum())
    if total == 0:
        return dict.fromkeys(COLUMNS)
    figures = (
        total * voxel_ml,
        counts @ hu / total,
        100 * counts[hu < -950].sum() / total,
        100 * counts[hu < -910].sum() / total,
        _quantile(hu, counts, 0.15),
    )
    return dict(zip(COLUMNS, map(float, figures), strict=True))


def _quantile(hu: Array, counts: Array, share: float) -> float:
    """Interpolated between the two nearest ranks, as numpy and R do."""
    rank = share * (counts.sum() - 1)
    low, high = hu[np.searchsorted(np.cumsum(counts), [np.floor(rank), np.ceil(rank)], "right")]
    return float(low + (high - low) * (rank % 1))
