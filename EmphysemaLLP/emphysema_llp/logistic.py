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

    The loss is the squared distance of a bag's mean from its interval, plus `centring` times that
    from its midpoint, plus `clearing` times the mean itself where the score is 0. With twins,
    `steadiness` times the squared change of that mean in a perturbed copy is added.
    The ridge is the one of `penalties` that does best in `folds` folds of subjects.
    """

    penalties: Sequence[float] = (1e-5, 2e-6, 4e-7)
    centring: float = 0.3
    clearing: float = 0.25
    steadiness: float = 4.0
    folds: int = 5
    iterations: int = 100
    seed: int = 0

    fitted = ("coefficients_", "intercept_", "spread_", "losses_")

    def fit(self, patches: Array, bags: Bags, progress: Progress = silent) -> Self:
        patches, bags = bags.compact(patches)
        folds = bags.folds(self.folds, np.random.default_rng(self.seed))
        count = folds.max() + 1
        held_out = np.full((len(self.penalties), len(bags)), np.nan)

        def validate(fold: int) -> None:
            weights = None
            for index, penalty in enumerate(self.penalties):
                weights = problem.solve(folds != fold, penalty, weights)[0]
                held_out[index, folds == fold] = problem.extents(weights)[folds == fold]

        progress(0, "Choosing the penalty")
        with threadpool_limits(1, "blas"):
            problem = _Problem(self, patches, bags)
            in_threads(validate, range(count if count > 1 else 0))
            best = int(np.nan_to_num((held_out - bags.midpoints) ** 2).sum(axis=1).argmin())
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
        self.readout, self.owners = _readout(bags)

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

    def extents(self, weights: Array) -> Array:
        return np.asarray((self.readout @ self.probabilities(weights))[: len(self.bags)])

    def _loss(self, weights: Array, importance: Array) -> tuple[float, Array]:
        learner, bags = self.learner, self.bags
        probabilities = self.probabilities(weights)
        extents, changes = np.split(self.readout @ probabilities, [len(bags)])
        outside, off_centre = extents - extents.clip(*bags.intervals.T), extents - bags.midpoints
        clearing = learner.clearing * (bags.intervals[:, 1] == 0)
        fit = outside**2 + learner.centring * off_centre**2 + clearing * extents
        terms = np.r_[fit, learner.steadiness * changes**2]
        slopes = np.r_[
            2 * (outside + learner.centring * off_centre) + clearing,
            2 * learner.steadiness * changes,
        ]
        by_logit = (importance * slopes) @ self.readout * probabilities * (1 - probabilities)
        # Saturated patches would bring denormal numbers, which slow the product tenfold.
        by_logit = np.where(np.abs(by_logit) > 1e-20, by_logit, 0).astype(np.float32)
        shares = zip(np.split(by_logit, len(self.rows)), self.rows, strict=True)
        total = by_logit.sum(dtype=float)
        by_feature = sum(own @ rows for own, rows in shares) - total * self.mean
        return float(importance @ terms), np.r_[total, by_feature @ self.axes]

    def solve(
        self, chosen: Array, penalty: float, start: Array | None = None
    ) -> tuple[Array, list[float]]:
        """The weights for the `chosen` bags, and the loss after each step."""
        from scipy.optimize import minimize

        importance = (chosen / chosen.sum())[self.owners]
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


def _readout(bags: Bags) -> tuple[sparse.csr_array, Array]:
    """A matrix on the probabilities of patches and then twins, and the bag of each of its rows.

    Its first rows give the extents. Then, for each copy, rows give the change of each extent.
    """
    members = bags.members
    if bags.twins is None:
        return members, np.arange(len(bags))
    copies = np.unique(bags.twins.copies)
    rows = [[members, None]]
    for copy in copies:
        own = members * (bags.twins.copies == copy)
        own = own / (np.maximum(own.sum(axis=1), 1e-12) * np.sqrt(len(copies)))[:, None]
        rows.append([-own, own])
    matrix = sparse.block_array(rows, format="csr")
    matrix.eliminate_zeros()
    return matrix, np.tile(np.arange(len(bags)), len(rows))
