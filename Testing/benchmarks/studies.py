"""What the accuracy benchmarks of EmphysemaLLP share."""

import csv

import numpy as np
import SimpleITK as sitk

from emphysema_llp.cli import main


def run(*arguments):
    if main([str(argument) for argument in arguments]) != 0:
        raise SystemExit(f"emphysema-llp {arguments[0]} failed")


def save_scan(path, hu, spacing_mm):
    image = sitk.GetImageFromArray(np.rint(hu).astype(np.int16) if hu.dtype.kind == "f" else hu)
    image.SetSpacing([float(step) for step in spacing_mm[::-1]])
    sitk.WriteImage(image, path)
    return path


def read_results(folder):
    """The rows of regions.csv, by scan and region."""
    with (folder / "regions.csv").open(encoding="utf-8-sig", newline="") as file:
        return {(row["scan"], row["region"]): row for row in csv.DictReader(file)}


def shown(estimate):
    return "{:.3f} ({:.2f} to {:.2f})".format(*estimate)
