"""From a model and scans to label maps, each class's share by region, and a report."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from emphysema_core import __version__
from emphysema_core.arrays import Array
from emphysema_core.case import Case
from emphysema_core.chest import Chest, open_chest
from emphysema_core.cohort import protect_inputs, read_cases
from emphysema_core.density import densitometry
from emphysema_core.errors import InputError
from emphysema_core.jobs import Failure, run_jobs
from emphysema_core.model_file import model_id
from emphysema_core.progress import Progress, part, silent
from emphysema_core.regions import part_labels
from emphysema_core.tables import write_table
from emphysema_core.volumes import write_volume
from emphysema_relearn.class_report import (
    SIMULATED,
    ScanResult,
    class_pictures,
    share_column,
    write_report,
)
from emphysema_relearn.model import Model, load_model
from emphysema_relearn.rois import class_names
from emphysema_relearn.voxels import classify_voxels

MAPS = ("classes.nrrd", "compared.nrrd")


@dataclass(frozen=True)
class Classified:
    """`classes` are the labels of the maps' values from 1."""

    classes: list[str]
    simulated: bool
    folders: list[Path]
    failures: list[Failure]


def classify(
    model: Path,
    input: Path,
    out: Path,
    *,
    lungs: Path | None = None,
    series: str | None = None,
    regions: str = "volume",
    levels_mm: Sequence[float] | None = None,
    compare: Path | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Classified:
    """Label every lung voxel of each scan. A model to `compare` gets a map and columns as well."""
    out, paths = Path(out).absolute(), [Path(path) for path in (model, compare) if path]
    models = [load_model(path) for path in paths]
    classes = class_names(name for each in models for name in each.classes)
    cases = read_cases(input, lungs, series, scored=False)
    if levels_mm:
        cases = [replace(case, levels_mm=(levels_mm[0], levels_mm[1])) for case in cases]
    written = [out / case.folder / name for case in cases for name in (*MAPS, "regions.nrrd")]
    written += [out / name for name in ("classes.csv", "regions.csv", "report.html")]
    protect_inputs(written, [input, *paths, *(path for case in cases for path in case.inputs)])

    job = partial(_classify_scan, models, classes, regions, out, 3 if len(cases) <= 10 else 1)
    results, failures = run_jobs(job, cases, part(progress, 0, 0.97), scheduler)
    if not results:
        raise InputError("\n".join(failure.cause for failure in failures[:10]))
    simulated = any(each.simulated for each in models)
    record: dict[str, object] = {
        "zone_rule": regions,
        **dict(zip(("model", "compared_model"), map(model_id, paths), strict=False)),
        **asdict(models[0].settings),
        "simulated_model": "yes" if simulated else "no",
        "software_version": __version__,
    }
    rows = [{**case.extra, **row, **record} for case, result in results for row in result.rows]
    write_table(out / "regions.csv", rows, results[0][1].rows[0])
    legend = [{"value": value, "label": name} for value, name in enumerate(classes, 1)]
    write_table(out / "classes.csv", legend)
    write_report(out / "report.html", classes, results, failures, record)
    return Classified(classes, simulated, [out / case.folder for case, _ in results], failures)


def _classify_scan(
    models: list[Model],
    classes: list[str],
    rule: str,
    out: Path,
    pictures: int,
    case: Case,
    progress: Progress,
) -> ScanResult:
    chest = open_chest(case, rule)
    maps = []
    for index, model in enumerate(models):
        share = part(part(progress, 0.3, 0.85), index / len(models), (index + 1) / len(models))
        values = [classes.index(name) + 1 for name in model.classes]
        maps.append(classify_voxels(model, chest.scan, chest.lungs, values, share))
    progress(0.85, "Writing the results")
    (out / case.folder / MAPS[1]).unlink(missing_ok=True)
    write_volume(out / case.folder / "regions.nrrd", chest.zones, chest.scan, chest.lungs.box)
    for name, labels, model in zip(MAPS, maps, models, strict=False):
        note = SIMULATED if model.simulated else ""
        write_volume(out / case.folder / name, labels, chest.scan, chest.lungs.box, note)
    shares = _shares(chest, classes, maps)
    rows = [
        {"scan": case.name, "region": region, **_rounded(shares[region] | density)}
        | asdict(chest.scan.acquisition)
        for region, density in densitometry(chest.scan, chest.lungs, chest.zones).items()
    ]
    shown = [class_pictures(chest, classes, labels, pictures) for labels in maps]
    return ScanResult(rows, shown, chest.lungs.doubts)


def _shares(chest: Chest, classes: list[str], maps: list[Array]) -> dict[str, dict[str, Any]]:
    """For each region, the percentage in each class, and where two maps differ."""
    labels, parts = part_labels(chest.lungs, chest.zones)
    inside = labels > 0
    shape = max(parts["both_lungs"]) + 1, len(classes) + 1, len(classes) + 1
    cells = np.ravel_multi_index((labels[inside], maps[0][inside], maps[-1][inside]), shape)
    tally = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)[:, 1:, 1:]
    shares = {}
    for region, own in parts.items():
        pairs = tally[list(own)].sum(0)
        counts = dict(zip(map(share_column, classes), pairs.sum(1), strict=True))
        if len(maps) > 1:
            counts |= zip((share_column(c, True) for c in classes), pairs.sum(0), strict=True)
            counts["models_differ_percent"] = pairs.sum() - pairs.trace()
        total = pairs.sum()
        shares[region] = {key: 100 * n / total if total else None for key, n in counts.items()}
    return shares


def _rounded(figures: dict[str, Any]) -> dict[str, float | None]:
    return {
        key: None if value is None else round(float(value), 3) for key, value in figures.items()
    }
