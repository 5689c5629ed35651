"""From a scored cohort to a model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from emphysema_core.errors import InputError
from emphysema_core.progress import Progress, part, silent
from emphysema_core.regions import ZONES
from emphysema_core.survey import Outcome
from emphysema_llp import novelty
from emphysema_llp.bags import Twins
from emphysema_llp.model import POOLED, Model, Origin, new_learner, save_model
from emphysema_llp.settings import Settings, choose_settings
from emphysema_llp.sharpness import COMMON_BLUR_MM2
from emphysema_llp.training_set import (
    FEWEST_SUBJECTS,
    Scored,
    fit_binning,
    gather,
    histograms,
    make_bags,
    scored_regions,
    subject_numbers,
)
from emphysema_llp.uncertainty import conformal_margin


def train(
    cohort: Path,
    out: Path,
    *,
    preset: str = "default",
    learner: str | None = None,
    regions: str = "volume",
    scale: str | None = None,
    series: str | None = None,
    seed: int = 0,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Outcome:
    """Learn from the scores of a cohort table, and write the model to the file `out`."""
    settings = choose_settings(preset, learner)
    if Path(out).is_dir():
        raise InputError(f"{out} is a folder. Give the name of a file for the model.")
    scored, failures = gather(
        cohort,
        [Path(out)],
        settings,
        regions,
        scale=scale,
        series=series,
        seed=seed,
        scheduler=scheduler,
        progress=part(progress, 0, 0.7),
    )
    save_model(out, fit_model(scored, settings, regions, seed, part(progress, 0.7, 1)))
    return Outcome(len(scored), failures)


def fit_model(
    scored: Sequence[Scored], settings: Settings, rule: str, seed: int, progress: Progress = silent
) -> Model:
    progress(0, "Making histograms")
    samples, regions = [sample for _, sample in scored], scored_regions(scored)
    binning = fit_binning(samples, settings, seed)
    patches, bags = histograms(samples, binning), make_bags(scored, regions)
    if settings.perturbed_copies:
        copies = np.concatenate([sample.copies for sample in samples])
        bags = replace(bags, twins=Twins(histograms(samples, binning, twins=True), copies))

    names = np.array([each.region for each in regions])
    chosen = {POOLED: np.ones(len(bags), bool)}
    for zone in ZONES if settings.model_per_zone else ():
        # A zone with too little emphysema of its own is left to the pooled learner.
        diseased = bags.subjects[(names == zone) & (bags.intervals[:, 1] > 0)]
        if len(set(diseased)) >= FEWEST_SUBJECTS:
            chosen[zone] = names == zone
    learners, held_out = {}, np.empty(len(bags))
    for index, (name, own) in enumerate(chosen.items()):
        step = part(progress, index / len(chosen), (index + 1) / len(chosen))
        learner = new_learner(settings.learner, seed=seed)
        learners[name] = learner.fit(patches, bags.select(own), step)
        held_out[own] = learner.held_out_

    starts = np.cumsum([len(sample.parts) for sample in samples])[:-1]
    signatures = map(novelty.signature, np.split(patches, starts), (s.shares for s in samples))
    subjects = subject_numbers(scored)
    blurs = [sample.blur_mm2 for sample in samples if np.isfinite(sample.blur_mm2)]
    simulated = any(is_simulated(case.extra) for case, _ in scored)
    return Model(
        settings,
        Origin(rule, binning.planar, simulated, len(scored), len(set(subjects)), seed),
        binning,
        learners,
        conformal_margin(held_out, bags.midpoints),
        *novelty.training_range(np.array(list(signatures)), subjects),
        float(np.median(blurs)) if blurs else COMMON_BLUR_MM2,
    )


def is_simulated(columns: Mapping[str, str]) -> bool:
    """Whether a cohort table's `simulated` column marks the row."""
    marks = (text.casefold() for name, text in columns.items() if name.casefold() == "simulated")
    return any(mark not in ("", "no", "false", "0") for mark in marks)
