"""Time every feature beside the baseline, in one run.

    python Testing/benchmarks/speed.py --shared DIR [--check]

The targets are for LIDC-IDRI-0009. On the small and the large scan the baseline is not run: its
time is scaled by the number of lung voxels. With SLICER set, the panels are timed too.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import llp_speed
import numpy as np
import relearn_speed
import SimpleITK as sitk
from panel_speed import panel_speed
from timing import Cost, in_new_process, load_baseline, median_seconds, run_command

from emphysema_llp.demo import make_cohort

MOST_MEGABYTES = 1500


class Table:
    def __init__(self):
        self.misses = []
        print(f"{'Work':52}{'Seconds':>8}{'MB':>6}{'Baseline':>9}{'Ratio':>7}{'Target':>7}")

    def add(self, work, cost, baseline=np.nan, target=np.nan):
        ratio = baseline / cost.seconds
        cells = f"{cost.seconds:8.2f}{cost.megabytes:6.0f}{baseline:9.2f}{ratio:7.1f}{target:7g}"
        print(f"{work:52}{cells}".replace("nan", "   "), flush=True)
        if ratio < target:
            self.misses.append(f"{work}: {ratio:.1f} times, not {target:g}")

    def require(self, fact, holds):
        print(f"  {fact}", flush=True)
        self.misses += [] if holds else [fact]


def typical(module, *arguments, **options):
    return sorted(run_command(module, *arguments, **options) for _ in range(3))[1]


def large_scan(source, path):
    """600 slices of 0.6 mm cubes, interpolated from a real scan."""
    image = sitk.ReadImage(source)
    origin = np.add(image.GetOrigin(), (20, 45, 0)).tolist()
    grid = {"size": (600, 512, 600), "outputOrigin": origin, "outputSpacing": (0.6,) * 3}
    sitk.WriteImage(sitk.Resample(image, **grid, defaultPixelValue=-1024), path, True, 1)
    return path


def time_learning(table, shared):
    ours, megabytes = in_new_process(llp_speed.learning, shared)
    (seconds, loss), _ = in_new_process(llp_speed.baseline_learning, shared)
    table.add("CMS search, k = 20, four generations", Cost(ours["search"], megabytes), seconds, 50)
    table.require(f"Loss {ours['loss']:.4f}; the baseline's {loss:.4f}", ours["loss"] <= 0.012)
    allowed = 60 * seconds / (llp_speed.GENERATIONS * llp_speed.POPULATION)
    table.add(
        "Default training, beside 60 evaluations", Cost(ours["training"], megabytes), allowed, 1
    )


def time_start(table):
    numpy = median_seconds(lambda: subprocess.run([sys.executable, "-c", "import numpy"]))
    for module in ("llp", "relearn"):
        table.add(f"{module} --help, beside importing numpy", typical(module, "--help"), numpy, 1)
        table.add(f"{module}, a bad argument", typical(module, "train", status=2), numpy, 1)


def time_reference(table, shared, folder, ct, mask):
    """Gives the baseline's seconds for a lung voxel: 300 patches, every 5 mm, and classifying."""
    ours, megabytes = in_new_process(llp_speed.features, ct, mask)
    plain, _ = in_new_process(llp_speed.baseline_features, shared, ct, mask, ours)
    table.add("300 patches", Cost(ours["few"], megabytes), plain["few"], 15)
    table.add("A patch every 5 mm", Cost(ours["every"], megabytes), plain["every"], 30)
    table.require(f"Histograms differ by {plain['difference']:.3f}", plain["difference"] < 0.02)
    predict = "llp", "predict", folder / "llp.model", ct, "--out", folder / "out"
    table.add("predict --lungs", cost := typical(*predict, "--lungs", mask), plain["every"], 8)
    table.require(f"In {cost.megabytes:.0f} MB", cost.megabytes < MOST_MEGABYTES)
    table.add("predict, automatic lungs", typical(*predict), plain["every"], 6)
    table.add("measure, automatic lungs", typical("llp", "measure", ct, "--out", folder / "out"))

    baseline, work = load_baseline(shared), relearn_speed.make_workload(ct, mask)
    seconds = median_seconds(lambda: relearn_speed.baseline_conflicts(baseline, work))
    for preset, target in (("paper", 3), ("default", seconds)):
        cost = Cost(median_seconds(lambda p=preset: work.examples.conflicts(p)), np.nan)
        table.add(f"Conflicts of 412 ROIs, {preset}", cost, seconds, round(target, 2))
    classifying = relearn_speed.baseline_classify_seconds(baseline, work)
    relearn_speed.save_model(work, model := folder / "relearn.model")
    cost = typical("relearn", "classify", model, ct, "--out", folder / "out")
    table.add("classify, automatic lungs", cost, classifying, 200)
    exact = relearn_speed.agreement(work, model, folder / "out" / ct.stem / "classes.nrrd")
    fact = f"In {cost.megabytes:.0f} MB, exact at {exact:.1%} of voxels"
    table.require(fact, exact >= 0.97 and cost.megabytes < MOST_MEGABYTES)
    return np.array([plain["few"], plain["every"], classifying]) / ours["voxels"]


def time_other(table, name, folder, ct, rates):
    ours, megabytes = in_new_process(llp_speed.features, ct, None)
    few, every, classifying = rates * ours["voxels"]
    table.add(f"{name}: 300 patches", Cost(ours["few"], megabytes), few)
    table.add(f"{name}: a patch every 5 mm", Cost(ours["every"], megabytes), every)
    for module, command, baseline in (
        ("llp", ["measure"], np.nan),
        ("llp", ["predict", folder / "llp.model"], every),
        ("relearn", ["classify", folder / "relearn.model"], classifying),
    ):
        cost = run_command(module, *command, ct, "--out", folder / "out")
        table.add(f"{name}: {command[0]}", cost, baseline)


def time_panels(table, folder, ct, other):
    from harness.application import call_in_slicer

    for name, figures in panel_speed(ct, folder / "llp.model").items():
        work = f"{name} (longest freeze {figures['longest_freeze_seconds']:.2f} s)"
        table.add(work, Cost(figures["seconds"], np.nan))
    within, across = call_in_slicer("benchmarks.review_speed:next_conflict", ct, other)
    table.add("Next conflict in the panel, same scan", Cost(within, np.nan))
    table.add("Next conflict in the panel, next scan", Cost(across, np.nan))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shared", type=Path, required=True)
    parser.add_argument("--check", action="store_true", help="fail if a target is missed")
    given = parser.parse_args()
    shared, table = given.shared.absolute(), Table()
    scans = shared / "data" / "ct"
    ct, other = scans / "LIDC-IDRI-0009.nrrd", scans / "LIDC-IDRI-0007.nrrd"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        try:
            make_cohort(folder, counts=(5, 0))
            cost = run_command("llp", "train", folder / "cohort.csv", "--out", folder / "llp.model")
            table.add("train, five phantoms", cost)
            mask = shared / "data" / "masks" / "LIDC-IDRI-0009-lobes.nrrd"
            rates = time_reference(table, shared, folder, ct, mask)
            time_learning(table, shared)
            time_start(table)
            time_other(table, "64 slices of 5 mm", folder, scans / "Lung_Dx-A0001-soft.nrrd", rates)
            large = large_scan(other, folder / "large.nrrd")
            time_other(table, "600 slices of 0.6 mm", folder, large, rates)
        except Exception as error:
            table.misses.append(f"The rest could not be measured: {error}")
        else:
            if "SLICER" in os.environ:
                time_panels(table, folder, ct, other)
    for miss in table.misses:
        print(f"MISSED {miss}")
    return given.check and bool(table.misses)


if __name__ == "__main__":
    sys.exit(main())
