"""Speed of EmphysemaRelearn beside the baseline, on 412 ROIs drawn from one real scan.

    python Testing/benchmarks/relearn_speed.py --shared DIR

The ROIs' labels are made up from their density, with some flipped: they serve for timing only.
"""

import argparse
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from emphysema_core.case import Case
from emphysema_core.chest import open_lungs
from emphysema_core.images import read_image, turned
from emphysema_core.lungs import Lungs
from emphysema_core.scan import Scan
from emphysema_relearn.histograms import cut
from emphysema_relearn.model import load_model
from emphysema_relearn.rois import Roi
from emphysema_relearn.settings import DEFAULT_CLASSES, Settings
from emphysema_relearn.training import Examples
from emphysema_relearn.views import MARGIN

# The paper's numbers of normal, mild, moderate and severe ROIs.
CLASS_SIZES = (20, 124, 129, 139)
SIZE = Settings.size_voxels


@dataclass(frozen=True)
class Workload:
    """A scan with its lungs, and ROIs that have been read from it."""

    case: Case
    scan: Scan
    lungs: Lungs
    examples: Examples


def load_baseline(shared):
    spec = importlib.util.spec_from_file_location("plain", shared / "baseline" / "plain.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def draw_voxels(lungs, count, seed):
    flat = np.random.default_rng(seed).choice(np.flatnonzero(lungs.sides), count, replace=False)
    return np.column_stack(np.unravel_index(flat, lungs.sides.shape)) + [s.start for s in lungs.box]


def patches_at(scan, voxels):
    return np.array([cut(scan.hu[k], (j, i), (j, i), SIZE) for k, j, i in voxels])


def squares(patches):
    return patches[:, MARGIN:-MARGIN, MARGIN:-MARGIN]


def make_workload(ct, mask=None, count=412):
    case = Case("timing", ct, lungs=mask)
    scan, lungs = open_lungs(case)
    voxels, rng = draw_voxels(lungs, count, 0), np.random.default_rng(1)
    patches = patches_at(scan, voxels)
    density = ndimage.median_filter(squares(patches), (1, 3, 3)).mean((1, 2))
    ranks = (-density - rng.normal(0, 8, count)).argsort().argsort() * sum(CLASS_SIZES) / count
    labels = np.searchsorted(np.cumsum(CLASS_SIZES), ranks, "right")
    labels[: count // 20] = rng.integers(4, size=count // 20)
    rois = [
        Roi((ct, None), tuple(ras), DEFAULT_CLASSES[label])
        for ras, label in zip(scan.grid.to_ras(voxels).tolist(), labels, strict=True)
    ]
    sizes = dict(zip(DEFAULT_CLASSES, np.bincount(labels).tolist(), strict=True))
    return Workload(case, scan, lungs, Examples(rois, patches, sizes))


def median_seconds(work, repeats=5):
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def conflicts_seconds(workload, preset):
    """From ROIs that have been read to their conflicts."""
    return median_seconds(lambda: workload.examples.conflicts(preset))


def baseline_conflicts(plain, workload):
    pdfs, labels = plain.roi_pdfs(squares(workload.examples.patches)), workload.examples.labels
    return np.flatnonzero(plain.consensus(plain.fit_ensemble(pdfs, labels), pdfs, pdfs) != labels)


def baseline_conflicts_seconds(plain, workload):
    return median_seconds(lambda: baseline_conflicts(plain, workload))


def baseline_classify_seconds(plain, workload, sample=4000):
    """The baseline's time for every lung voxel, from its rate on a sample."""
    pdfs = plain.roi_pdfs(squares(workload.examples.patches))
    ensemble = plain.fit_ensemble(pdfs, workload.examples.labels)
    rois = squares(patches_at(workload.scan, draw_voxels(workload.lungs, sample, 2)))
    seconds = median_seconds(lambda: plain.consensus(ensemble, pdfs, plain.roi_pdfs(rois)), 3)
    return seconds / sample * np.count_nonzero(workload.lungs.sides)


def classify_arguments(workload, folder, with_mask=False, preset="default"):
    """Train a model, and give the arguments of the command that classifies the scan with it."""
    workload.examples.model(Settings(SIZE, preset)).save(folder / "timing.model")
    mask = ["--lungs", workload.case.lungs] if with_mask else []
    return ["classify", folder / "timing.model", workload.case.ct, *mask, "--out", folder / "out"]


def run_command(arguments, folder):
    """Seconds and peak megabytes of `emphysema-relearn`, from an empty cache. Linux only."""
    program = (
        "import sys; from emphysema_relearn.cli import main; status = main();"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]); sys.exit(status)"
    )
    environment = {**os.environ, "EMPHYSEMA_CACHE": tempfile.mkdtemp(dir=folder)}
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", program, *arguments], env=environment)
    return time.perf_counter() - start, int(output.split()[-1]) / 1024


def agreement(workload, folder, sample=3000):
    """The share of random voxels at which the written map is the answer for that one ROI."""
    image = read_image(next(folder.glob("out/*/classes.nrrd")))
    written = turned(image.voxels, image.grid)[0]
    voxels = draw_voxels(workload.lungs, sample, 3)
    voxels = voxels[written[tuple(voxels.T)] > 0]
    exact = load_model(folder / "timing.model").predict(patches_at(workload.scan, voxels)) + 1
    return float(np.mean(written[tuple(voxels.T)] == exact))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shared", type=Path, required=True)
    shared = parser.parse_args().shared.absolute()
    plain, data = load_baseline(shared), shared / "data"
    files = data / "ct" / "LIDC-IDRI-0009.nrrd", data / "masks" / "LIDC-IDRI-0009-lobes.nrrd"
    workload = make_workload(*files)

    baseline = baseline_conflicts_seconds(plain, workload)
    for preset in ("paper", "default"):
        seconds = conflicts_seconds(workload, preset)
        print(f"Conflicts of 412 ROIs, {preset}: {seconds:.3f} s, {baseline / seconds:.1f} times")
    same = sorted(workload.examples.conflicts("paper")) == list(baseline_conflicts(plain, workload))
    print(f"The paper preset flags the same ROIs as the baseline: {same}")
    many = make_workload(*files, count=4000)
    for preset in ("paper", "default"):
        print(f"Conflicts of 4,000 ROIs, {preset}: {conflicts_seconds(many, preset):.2f} s")

    baseline = baseline_classify_seconds(plain, workload)
    for with_mask in (True, False):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            seconds, megabytes = run_command(
                classify_arguments(workload, folder, with_mask), folder
            )
            print(
                f"classify, {'given' if with_mask else 'automatic'} lungs: {seconds:.2f} s, "
                f"{baseline / seconds:.0f} times, {megabytes:.0f} MB, "
                f"{agreement(workload, folder):.2%} exact"
            )


if __name__ == "__main__":
    main()
