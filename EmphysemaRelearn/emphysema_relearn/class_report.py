"""The page that shows classified lungs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from emphysema_core import colours
from emphysema_core.arrays import Array
from emphysema_core.case import Case
from emphysema_core.charts import distributions
from emphysema_core.chest import Chest
from emphysema_core.jobs import Failure
from emphysema_core.page import (
    Html,
    figure,
    legend,
    notice,
    paragraph,
    row,
    section,
    table,
    write_page,
)
from emphysema_core.pictures import Overlay, lung_pictures
from emphysema_relearn.rois import class_names
from emphysema_relearn.settings import DEFAULT_CLASSES

GRADE_COLOURS = (colours.SKY, colours.YELLOW, colours.ORANGE, "#882255")
SIMULATED = "The model was trained on simulated ROIs. These results say nothing about a patient."


@dataclass(frozen=True)
class ScanResult:
    """A scan's rows of the regional table, PNGs for each model, and doubts about its lungs."""

    rows: list[dict[str, Any]]
    pictures: list[list[bytes]]
    doubts: tuple[str, ...]


def class_colours(classes: Iterable[str]) -> dict[str, str]:
    """The default classes always have the same colours, which darken with severity."""
    grades = dict(zip(DEFAULT_CLASSES, GRADE_COLOURS, strict=True))
    names = list(classes)
    free = [code for code in colours.PALETTE if code not in map(grades.get, names)]
    free.sort(key=GRADE_COLOURS.__contains__)
    others = [name for name in class_names(names) if name not in grades]
    return {name: grades.get(name) or free[others.index(name) % len(free)] for name in names}


def share_column(label: str, compared: bool = False) -> str:
    return f"{'compared_' * compared}{label}_percent"


def class_pictures(chest: Chest, classes: list[str], labels: Array, count: int) -> list[bytes]:
    overlay = Overlay(labels, dict(enumerate(class_colours(classes).values(), 1)))
    return lung_pictures(chest.scan, chest.lungs, [overlay], count)


def headings(classes: list[str]) -> dict[str, str]:
    """The main columns of the regional table, with their headings for people."""
    return {
        "region": "Region",
        **{share_column(name): f"{name} (%)" for name in classes},
        "models_differ_percent": "Models differ (%)",
        **{share_column(name, True): f"{name}, compared (%)" for name in classes},
        "volume_ml": "Volume (ml)",
        "laa950_percent": "Below −950 HU (%)",
    }


def write_report(
    path: Path,
    classes: list[str],
    results: Sequence[tuple[Case, ScanResult]],
    failures: Sequence[Failure],
    record: Mapping[str, object],
) -> None:
    causes = [{"Scan": failure.case.name, "Cause": failure.cause} for failure in failures]
    whole = [each for _, own in results for each in own.rows if each["region"] == "both_lungs"]
    shares = {name: [each[share_column(name)] for each in whole] for name in classes}
    doubtful_first = sorted(results, key=lambda result: not result[1].doubts)
    write_page(
        path,
        "Lung tissue classes",
        notice(SIMULATED, warning=True) if record["simulated_model"] == "yes" else None,
        paragraph("Upper, middle and lower are zones, not lobes."),
        section("Scans that failed", table(causes)) if causes else None,
        figure(distributions(shares, "Share of both lungs (%)")) if len(results) > 1 else None,
        *(_scan(case, result, classes) for case, result in doubtful_first),
        section("What made these results", table([record])),
    )


def _scan(case: Case, result: ScanResult, classes: list[str]) -> Html:
    captions = ("Model", "Compared model") if len(result.pictures) > 1 else (None,)
    rows = [
        {heading: each[key] for key, heading in headings(classes).items() if key in each}
        | {"Region": each["region"].replace("_", " ")}
        for each in result.rows
        if each["volume_ml"]
    ]
    return section(
        case.name,
        *(notice(doubt, warning=True) for doubt in result.doubts),
        legend(class_colours(classes)),
        *(
            row(*(figure(picture, caption) for picture in pictures))
            for pictures, caption in zip(result.pictures, captions, strict=True)
        ),
        table(rows),
    )
