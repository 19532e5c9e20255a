"""Logistic regression for a whole batch of cluster resamples, by Newton's method.

Every refit starts one step from the full sample's fit, which costs only per-cluster sums, and so needs about two
passes over the rows. A pass works on tiles that stay in cache.
"""

import numpy as np

from instruments.stats.options import Unusable
from instruments.stats.rows import Codes, Floats

TILE_NUMBERS = 2**15
MAX_STEPS = 30
SINGULAR = 1e-10  # Information per row, in the direction that has least.
# A fit ends with a step that moves no row's log-odds by more than this. What error is left is about its square.
FIT_TOLERANCE = 1e-6
REFIT_TOLERANCE = 1e-2


class Logit:
    """`x` has orthogonal columns of mean square 1."""

    def __init__(self, x: Floats, y: Floats, clusters: Codes) -> None:
        self.x, self.sign, self.clusters = x, 2 * y - 1, clusters
        self.reach = np.abs(x).max(axis=0)
        self.upper = np.triu_indices(x.shape[1])
        everything = np.ones((clusters.max() + 1, 1))
        self.fit = self._solve(np.zeros((1, x.shape[1])), everything, FIT_TOLERANCE)[0]
        if np.isnan(self.fit).any():
            raise Unusable("the predictors separate the outcome, wholly or in part, so no finite odds ratio fits")
        residual = (self.sign - np.tanh(x @ self.fit / 2)) / 2
        scores = np.stack([np.bincount(clusters, residual * column) for column in x.T])
        self.first_steps = np.linalg.solve(self._derivatives(self.fit[None], everything)[1][0], scores).T

    def __call__(self, weights: Floats) -> Floats:
        """[resample, cluster] to [resample, coefficient]: NaN where a resample is separated or rank deficient."""
        by_cluster = np.ascontiguousarray(weights.T)
        refits = self._solve(self.fit + weights @ self.first_steps, by_cluster, REFIT_TOLERANCE)
        astray = np.isnan(refits[:, 0])  # Newton's method can overshoot from a poor start, but hardly from zero.
        refits[astray] = self._solve(np.zeros_like(refits[astray]), by_cluster[:, astray], REFIT_TOLERANCE)
        return refits

    def _solve(self, start: Floats, weights: Floats, tolerance: float) -> Floats:
        """Under separation the steps never shrink, and the information runs out."""
        solved, active, current = np.full_like(start, np.nan), np.arange(len(start)), start
        for _ in range(MAX_STEPS):
            if not len(active):
                break
            score, information = self._derivatives(current, weights.take(active, axis=1))
            sound = np.linalg.eigvalsh(information)[:, 0] > SINGULAR * len(self.x)
            step = np.linalg.solve(information[sound], score[sound, :, None])[..., 0]
            active, current = active[sound], current[sound] + step
            done = np.abs(step) @ self.reach < tolerance
            solved[active[done]] = current[done]
            active, current = active[~done], current[~done]
        return solved

    def _derivatives(self, coefficients: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """With h = tanh(log-odds / 2), the residual is (sign - h) / 2 and the variance (1 - h * h) / 4."""
        fits, width = coefficients.shape
        left, right = self.upper
        score, upper = np.zeros((width, fits)), np.zeros((len(left), fits))
        halves = np.ascontiguousarray(coefficients.T / 2)
        tile = max(64, TILE_NUMBERS // max(fits, len(left)))
        for start in range(0, len(self.x), tile):
            rows = slice(start, start + tile)
            x, weight = self.x[rows], weights.take(self.clusters[rows], axis=0)
            h = x @ halves
            np.tanh(h, out=h)
            weighted = weight * h
            score += (x.T * self.sign[rows]) @ weight - x.T @ weighted
            weighted *= h
            weight -= weighted
            upper += (x[:, left] * x[:, right]).T @ weight
        information = np.empty((fits, width, width))
        information[:, left, right] = information[:, right, left] = upper.T / 4
        return score.T / 2, information
