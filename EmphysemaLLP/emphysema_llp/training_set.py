"""A scored cohort's samples, and the patches and bags that a learner gets from them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

from emphysema_core.air import TRUE_AIR_HU
from emphysema_core.arrays import Array
from emphysema_core.case import Case
from emphysema_core.cohort import protect_inputs, read_cases
from emphysema_core.errors import InputError
from emphysema_core.jobs import Failure, require_results, run_jobs
from emphysema_core.progress import Progress
from emphysema_core.regions import REGIONS
from emphysema_core.scores import Interval, hull
from emphysema_core.threads import in_threads
from emphysema_llp.bags import Bags
from emphysema_llp.model import Binning, blur_rows, other_geometry
from emphysema_llp.sampling import Sample, sample_case
from emphysema_llp.settings import Settings
from emphysema_llp.sketches import equal_frequency_edges, sketch_histograms

FEWEST_SUBJECTS = 3
FOLDS = 5
PATCHES_FOR_EDGES = 20_000
Scored = tuple[Case, Sample]


@dataclass(frozen=True, eq=False)
class ScoredRegion:
    """A region of the scan at `scan` in a list, with its scores by rater."""

    scan: int
    region: str
    scores: dict[str, Interval]

    @property
    def midpoint(self) -> float:
        return float(np.mean([score.midpoint for score in self.scores.values()]))


def gather(
    cohort: Path,
    outputs: Sequence[Path],
    settings: Settings,
    rule: str,
    *,
    scale: str | None,
    series: str | None,
    seed: int,
    scheduler: str | None,
    progress: Progress,
) -> tuple[list[Scored], list[Failure]]:
    """Sample every scored scan of a cohort table, or refuse if they cannot teach anything."""
    cases = read_cases(cohort, series=series, scale=scale)
    protect_inputs(outputs, [cohort], cases)
    cases = [case for case in cases if any(case.scores.values())]
    _check_scores(cohort, cases)
    job = partial(sample_case, settings, rule, seed)
    sampled, failures = run_jobs(job, cases, progress, scheduler)
    require_results(sampled, failures)
    planar = 2 * sum(bool(sample.planar) for _, sample in sampled) > len(sampled)
    causes = [_why_unusable(case, sample, planar) for case, sample in sampled]
    scored = [pair for pair, cause in zip(sampled, causes, strict=True) if not cause]
    failures += [Failure(c, why) for (c, _), why in zip(sampled, causes, strict=True) if why]
    try:
        _check_scores(cohort, [case for case, _ in scored])
    except InputError as error:
        causes = [failure.cause for failure in failures[:10]]
        raise InputError("\n".join([*causes, f"Without these, {error}"])) from error
    if (count := len({case.subject for case, _ in scored})) < FOLDS:
        logging.warning("With only %d subjects there are fewer folds, and a rough model.", count)
    return scored, failures


def _check_scores(cohort: Path, cases: Sequence[Case]) -> None:
    scores = [score for case in cases for own in case.scores.values() for score in own.values()]
    if (count := len({case.subject for case in cases})) < FEWEST_SUBJECTS:
        raise InputError(
            f"{cohort} has scores for {count} subjects, and training needs {FEWEST_SUBJECTS}. "
            f"Give a cohort table with scores such as 6-25% under any of {', '.join(REGIONS)}."
        )
    if not any(score.high > 0 for score in scores):
        raise InputError(f"{cohort} has no region with emphysema to learn from. Add some.")
    if len(set(scores)) == 1:
        raise InputError(f"{cohort} gives every region the same score. Add scans that differ.")


def _why_unusable(case: Case, sample: Sample, planar: bool) -> str:
    if bool(sample.planar) != planar:
        return f"{case.ct} {other_geometry(planar)}, as the rest of the cohort is. Train it apart."
    scored = [region for region in REGIONS if any(region in own for own in case.scores.values())]
    if missing := [region for region in scored if not sample.weights(region).any()]:
        return (
            f"{case.ct} is scored under {missing[0]}, but has no such region. Single slices and "
            "partial lungs have no zones: score them under right_lung, left_lung or both_lungs."
        )
    return ""


def scored_regions(scored: Sequence[Scored]) -> list[ScoredRegion]:
    return [
        ScoredRegion(index, region, scores)
        for index, (case, _) in enumerate(scored)
        for region in REGIONS
        if (scores := {rater: own[region] for rater, own in case.scores.items() if region in own})
    ]


def make_bags(scored: Sequence[Scored], regions: Sequence[ScoredRegion]) -> Bags:
    """A bag for each region, over the samples' patches laid end to end."""
    starts = np.cumsum([0, *(len(sample.parts) for _, sample in scored)])
    weights = [scored[each.scan][1].weights(each.region) for each in regions]
    columns = [np.flatnonzero(w) + starts[r.scan] for w, r in zip(weights, regions, strict=True)]
    members = sparse.csr_array(
        (
            np.concatenate([own[own > 0] for own in weights]),
            np.concatenate(columns),
            np.cumsum([0, *map(len, columns)]),
        ),
        (len(regions), starts[-1]),
    )
    return Bags(
        members,
        np.array([hull(each.scores.values()) for each in regions]),
        np.array([each.midpoint for each in regions]),
        subject_numbers(scored)[[each.scan for each in regions]],
    )


def subject_numbers(scored: Sequence[Scored]) -> Array:
    """In order of first appearance, so that renaming subjects changes no result."""
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(case.subject, len(numbers)) for case, _ in scored])


def fit_binning(samples: Sequence[Sample], settings: Settings, seed: int) -> Binning:
    levels = np.array([sample.air_hu for sample in samples])
    known, planar = np.isfinite(levels), bool(samples[0].planar)
    usual = float(np.median(levels[known])) if settings.calibrate_on_air and known.any() else np.nan
    offsets = np.nan_to_num(np.where(known, levels, usual) - TRUE_AIR_HU) * np.isfinite(usual)
    blurs = blur_rows(samples[0].sketches[0], planar)
    rng = np.random.default_rng(seed)
    count = 1 + PATCHES_FOR_EDGES // len(samples)
    pooled = [
        rng.choice(sample.sketches, count, p=sample.shares) - np.float32(offset) * blurs
        for sample, offset in zip(samples, offsets, strict=True)
    ]
    return Binning(equal_frequency_edges(np.concatenate(pooled), settings.bins, rng), usual, planar)


def histograms(samples: Sequence[Sample], binning: Binning, twins: bool = False) -> Array:
    """The cumulative histograms of the samples' patches, or of their twins, end to end."""
    sketches = [sample.twins if twins else sample.sketches for sample in samples]
    starts = np.cumsum([0, *map(len, sketches)])
    out = np.empty((starts[-1], *binning.edges.shape), np.float32)

    def fill(index: int) -> None:
        edges = binning.edges_for(float(samples[index].air_hu))
        out[starts[index] : starts[index + 1]] = sketch_histograms(sketches[index], edges)

    in_threads(fill, range(len(samples)))
    return out
