"""A logistic patch model, fitted so that its mean over each bag falls in the scored interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, sparse, special
from threadpoolctl import threadpool_limits

from emphysema_core.arrays import Array
from emphysema_core.progress import Progress, silent
from emphysema_core.threads import in_threads
from emphysema_llp.bags import Bags
from emphysema_llp.learner import Learner

# About how sharply the loss bends along a direction of unit variance in the logit.
CURVATURE = 0.01
MOST_PATCHES_FOR_SPREAD = 20_000


@dataclass(eq=False)
class BagLogistic(Learner):
    """The probability of emphysema is a logistic function of a patch's cumulative histograms.

    A bag's loss is the squared distance of its mean from the interval, plus that from the midpoint,
    plus `clearing` times the mean itself where the score is 0. With twins this covers the perturbed
    copies too, and `steadiness` times the squared change in each is added. The ridge is the one of
    `penalties` with the least loss on held-out subjects.
    """

    penalties: Sequence[float] = (1e-5, 2e-6, 4e-7)
    clearing: float = 2.5
    steadiness: float = 4.0
    folds: int = 5
    iterations: int = 100
    seed: int = 0

    fitted = ("coefficients_", "intercept_", "spread_", "losses_")

    def fit(self, patches: Array, bags: Bags, progress: Progress = silent) -> Self:
        patches, bags = bags.compact(patches)
        folds = bags.folds(self.folds, np.random.default_rng(self.seed))
        count = folds.max() + 1
        held_out, merits = np.full((2, len(self.penalties), len(bags)), np.nan)

        def validate(fold: int) -> None:
            weights, own = None, folds == fold
            for index, penalty in enumerate(self.penalties):
                weights = problem.solve(~own, penalty, weights)[0]
                extents, losses, _ = problem.judge(problem.probabilities(weights))
                held_out[index, own], merits[index, own] = extents[own], -losses[own]

        progress(0, "Choosing the penalty")
        with threadpool_limits(1, "blas"):
            problem = _Problem(self, patches, bags)
            in_threads(validate, range(count if count > 1 else 0))
            best = int(np.nansum(merits, axis=1).argmax())
            progress(0.8, "Fitting the model")
            weights, losses = problem.solve(np.ones(len(bags), bool), self.penalties[best])
        self.held_out_, self.losses_ = held_out[best], np.array(losses)
        coefficients, intercept = problem.linear(weights)
        self.coefficients_ = coefficients.reshape(patches.shape[1:])
        self.intercept_, self.spread_ = np.array(intercept), problem.spread_by_response(weights)
        return self

    def probability(self, patches: Array) -> Array:
        logits = np.einsum("prb,rb->p", patches, self.coefficients_) + self.intercept_
        return np.asarray(special.expit(logits), np.float32)

    def response_weights(self) -> Array:
        return np.asarray(self.spread_ / max(self.spread_.max(), 1e-12))


class _Problem:
    """The loss and its gradient, in coordinates in which L-BFGS needs few steps."""

    def __init__(self, learner: BagLogistic, patches: Array, bags: Bags) -> None:
        self.learner, self.bags, self.shape = learner, bags, patches.shape[1:]
        versions = [patches] if bags.twins is None else [patches, bags.twins.patches]
        self.rows = [version.reshape(len(patches), -1) for version in versions]
        some = self.rows[0][:: 1 + len(patches) // MOST_PATCHES_FOR_SPREAD].astype(float)
        self.mean, self.covariance = some.mean(axis=0), np.cov(some.T, bias=True)
        # The ridge weighs each feature by its spread, and the number of features not at all.
        ridge = len(self.mean) * (some.std(axis=0) + 0.02) ** 2
        self.variances, self.axes = linalg.eigh(self.covariance, np.diag(ridge))
        self.readout = _readout(bags)

    def linear(self, weights: Array) -> tuple[Array, float]:
        """The coefficients and the intercept on the histograms themselves."""
        coefficients = (self.axes @ weights[1:]).astype(np.float32)
        return coefficients, float(weights[0] - self.mean @ coefficients)

    def spread_by_response(self, weights: Array) -> Array:
        """The standard deviation that each response adds to the logit."""
        own = self.linear(weights)[0] * np.eye(self.shape[0]).repeat(self.shape[1], axis=1)
        return np.asarray(np.sqrt(((own @ self.covariance) * own).sum(axis=1).clip(0)))

    def probabilities(self, weights: Array) -> Array:
        coefficients, intercept = self.linear(weights)
        logits = np.concatenate([rows @ coefficients for rows in self.rows])
        return np.asarray(special.expit(logits + np.float32(intercept)))

    def judge(self, probabilities: Array) -> tuple[Array, Array, Array]:
        """Each bag's extent and loss, and the loss's slope for every row of the readout."""
        learner, bags = self.learner, self.bags
        # A row for the scans themselves, and one for each perturbed copy.
        extents = (self.readout @ probabilities).reshape(-1, len(bags))
        outside, off_centre = extents - extents.clip(*bags.intervals.T), extents - bags.midpoints
        changes = extents - extents[0]
        clearing = learner.clearing * (bags.intervals[:, 1] == 0) * (extents > 0)
        losses = outside**2 + off_centre**2 + learner.steadiness * changes**2 + clearing * extents
        slopes = 2 * (outside + off_centre + learner.steadiness * changes) + clearing
        slopes[0] -= 2 * learner.steadiness * changes.sum(axis=0)
        return extents[0], losses.mean(axis=0), slopes / len(extents)

    def _loss(self, weights: Array, importance: Array) -> tuple[float, Array]:
        probabilities = self.probabilities(weights)
        _, losses, slopes = self.judge(probabilities)
        by_logit = (importance * slopes).ravel() @ self.readout
        by_logit *= probabilities * (1 - probabilities)
        # Saturated patches would bring denormal numbers, which slow the product tenfold.
        by_logit = np.where(np.abs(by_logit) > 1e-20, by_logit, 0).astype(np.float32)
        shares = zip(np.split(by_logit, len(self.rows)), self.rows, strict=True)
        total = by_logit.sum(dtype=float)
        by_feature = sum(own @ rows for own, rows in shares) - total * self.mean
        return float(importance @ losses), np.r_[total, by_feature @ self.axes]

    def solve(
        self, chosen: Array, penalty: float, start: Array | None = None
    ) -> tuple[Array, list[float]]:
        """The weights for the `chosen` bags, and the loss after each step."""
        from scipy.optimize import minimize

        importance = chosen / chosen.sum()
        ridge = np.r_[0, np.full(len(self.axes), penalty)]
        scale = 1 / np.sqrt(CURVATURE * np.r_[1, self.variances.clip(0)] + ridge)
        losses: list[float] = []

        def objective(scaled: Array) -> tuple[float, Array]:
            weights = scaled * scale
            loss, gradient = self._loss(weights, importance)
            return loss + ridge @ weights**2 / 2, (gradient + ridge * weights) * scale

        if start is None:
            start = np.zeros(len(scale))
            start[0] = special.logit(self.bags.midpoints[chosen].mean().clip(0.02, 0.98))
        result = minimize(
            objective,
            start / scale,
            jac=True,
            method="L-BFGS-B",
            callback=lambda intermediate_result: losses.append(intermediate_result.fun),
            options={"maxiter": self.learner.iterations, "ftol": 1e-7},
        )
        return result.x * scale, [*losses[:-1], result.fun]


def _readout(bags: Bags) -> sparse.csr_array:
    """The matrix from the probabilities of patches and then twins to the extents of the bags.

    A copy holds only some of a bag's patches, so its extent is the bag's plus their mean change.
    """
    members = bags.members
    if bags.twins is None:
        return members
    rows = [[members, None]]
    for copy in np.unique(bags.twins.copies):
        own = members * (bags.twins.copies == copy)
        own = own / np.maximum(own.sum(axis=1), 1e-12)[:, None]
        rows.append([members - own, own])
    matrix = sparse.block_array(rows, format="csr")
    matrix.eliminate_zeros()
    return matrix
