"""The random-intercept model by REML, for thousands of data sets at once.

Let z be a row's predictors followed by its outcome, and r the group variance over the residual variance. Everything
that REML needs is in

    A(r) = (scatter of z within groups) + sum over groups of  n / (1 + n r) * mean(z) mean(z)'

and groups of one size n enter only through the sum of their outer products. So a fit is a search over r alone, on
small matrices, whatever the number of rows. Arrays keep the data sets on their last axis, where numpy is fastest.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from instruments.stats.options import Unusable
from instruments.stats.resampling import batch_sizes
from instruments.stats.rows import Codes, Floats, Mask

# The search is over t = log(1 + r * mean group size). A coarse scan comes first, as there can be two optima.
SCAN = np.array([0, 0.25, 0.5, 0.8, 1.2, 1.6, 2, 2.5, 3, 4, 5, 6.5, 8, 10, 13, 16, 20, 24])
MAX_STEPS = 60
TOLERANCE = 1e-10
SINGULAR = 1e-9  # Per row: what must be left of a whitened column's sum of squares.
MAX_GROUP_NUMBERS = 50_000_000


@dataclass(frozen=True)
class Fits:
    """NaN throughout where a data set is rank deficient or has no optimum."""

    coefficients: Floats  # [coefficient, data set]
    covariance: Floats  # [coefficient, coefficient, data set]
    residual_variance: Floats
    ratio: Floats  # Exactly 0 on the boundary.


@dataclass(frozen=True)
class Sums:
    sizes: Floats  # The distinct group sizes.
    groups: Floats  # [size, data set]: how many groups have it.
    within: Floats  # [z, z, data set]
    between: Floats  # [size, z, z, data set]

    def take(self, which: Mask) -> "Sums":
        return Sums(self.sizes, *(a.compress(which, axis=-1) for a in (self.groups, self.within, self.between)))

    @property
    def rows(self) -> Floats:
        return self.sizes @ self.groups

    @property
    def freedom(self) -> Floats:
        return self.rows - (len(self.within) - 1)

    def ratio(self, t: Floats | float) -> Floats:
        ratio: Floats = np.expm1(t) * self.groups.sum(axis=0) / self.rows
        return ratio

    def precision(self, t: Floats | float) -> Floats:
        """[size, data set]: of a group's mean, in units of the residual's."""
        return 1 / (1 / self.sizes[:, None] + self.ratio(t))

    def over_groups(self, weight: Floats) -> Floats:
        total: Floats = np.einsum("sd,sijd->ijd", weight, self.between)
        return total

    def pivots(self, precision: Floats) -> Floats:
        """Of Gaussian elimination on A. The last is the residual sum of squares; the others multiply to det A_xx."""
        a = self.within + self.over_groups(precision)
        for k in range(len(a) - 1):
            scaled = a[k, k + 1 :] / a[k, k]
            for i in range(k + 1, len(a)):
                a[i, i:] -= a[k, i] * scaled[i - k - 1 :]
        return a.diagonal().T

    def deviance(self, t: float) -> Floats:
        """Minus twice the restricted log-likelihood, less a constant."""
        precision = self.precision(t)
        logs = np.log(self.pivots(precision))
        deviance: Floats = self.freedom * logs[-1] + logs[:-1].sum(axis=0) - (self.groups * np.log(precision)).sum(0)
        return deviance

    def solve(self, precision: Floats) -> tuple[Floats, Floats, Floats]:
        """The inverse of A_xx, the coefficients and the residual sum of squares, by Gauss-Jordan elimination."""
        a = self.within + self.over_groups(precision)
        for k in range(len(a) - 1):
            pivot, column = a[k, k].copy(), a[:, k].copy()
            a[:, k], a[k, k], column[k] = 0, 1, 0
            a[k] /= pivot
            a -= column[:, None] * a[k]
        return a[:-1, :-1], a[:-1, -1], a[-1, -1]

    def slope(self, t: Floats) -> Floats:
        """Of the deviance, in t."""
        precision = self.precision(t)
        inverse, coefficients, residual = self.solve(precision)
        fall = self.over_groups(precision**2)  # Minus the derivative of A in r.
        contrast = np.concatenate([-coefficients, np.ones((1, len(t)))])
        in_ratio = (self.groups * precision).sum(axis=0) - np.einsum("ijd,ijd->d", inverse, fall[:-1, :-1])
        in_ratio -= self.freedom * np.einsum("id,ijd,jd->d", contrast, fall, contrast) / residual
        slope: Floats = in_ratio * np.exp(t)
        return slope


def fit(sums: Sums) -> Fits:
    with np.errstate(all="ignore"):  # Data sets without an answer run along with the rest, as NaN.
        full_rank = (sums.pivots(sums.precision(0)) > SINGULAR * sums.rows).all(axis=0)
        scan = np.nan_to_num([sums.deviance(t) for t in SCAN], nan=np.inf, neginf=np.inf)
        best = scan.argmin(axis=0)
        slope = sums.slope(SCAN[best])
        # The optimum lies between the best point of the scan and its neighbour on the downhill side.
        neighbour = SCAN[np.clip(np.where(slope < 0, best + 1, best - 1), 0, len(SCAN) - 1)]
        t = _root(sums, SCAN[best], slope, neighbour)
        t[(best == 0) & (slope >= 0)] = 0
        t[~full_rank] = np.nan
        inverse, coefficients, residual = sums.solve(sums.precision(t))
        variance = residual / sums.freedom
        return Fits(coefficients, inverse * variance, variance, sums.ratio(t))


def _root(sums: Sums, a: Floats, slope_a: Floats, b: Floats) -> Floats:
    """Where the slope is zero between a and b, by regula falsi with Anderson and Bjorck's weights. NaN if nowhere."""
    slope_b = sums.slope(b)
    roots, active = np.full(len(a), np.nan), np.arange(len(a))
    keep = slope_a * slope_b <= 0
    for _ in range(MAX_STEPS):
        if not keep.any():
            break
        if not keep.all():
            sums = sums.take(keep)
            active, a, slope_a, b, slope_b = active[keep], a[keep], slope_a[keep], b[keep], slope_b[keep]
        c = b - slope_b * (b - a) / (slope_b - slope_a)
        slope_c = sums.slope(c)
        done = (np.abs(c - b) < TOLERANCE) | (slope_c == 0)
        roots[active[done]] = c[done]
        crossed, damping = slope_c * slope_b < 0, 1 - slope_c / slope_b
        a, slope_a = np.where(crossed, b, a), np.where(crossed, slope_b, slope_a * np.where(damping > 0, damping, 0.5))
        b, slope_b, keep = c, slope_c, ~done & np.isfinite(slope_c)
    return roots


class Groups:
    """One data set as per-group sums. `x` has orthogonal columns of mean square 1."""

    def __init__(self, x: Floats, y: Floats, groups: Codes) -> None:
        rows, count = len(y), int(groups.max()) + 1
        if count * (x.shape[1] + 1) ** 2 > MAX_GROUP_NUMBERS:
            raise Unusable(f"{count:,} groups are too many for {x.shape[1]} coefficients")
        # The least-squares residual stands in for y: the model is the same, and nothing large has to cancel.
        self.offset = x.T @ y / rows
        residual = y - x @ self.offset
        self.unit = float(residual.std())
        if self.unit <= 1e-12 * np.abs(y).max():
            raise Unusable("the predictors give the outcome exactly, so there is no variance to estimate")
        z = np.column_stack([x, residual / self.unit])
        self.size = np.bincount(groups)
        self.sizes, size_of = np.unique(self.size, return_inverse=True)
        self.by_size = [np.flatnonzero(size_of == size) for size in range(len(self.sizes))]
        summing = csr_array((np.ones(rows), (groups, np.arange(rows))))
        self.means = np.asarray(summing @ z) / self.size[:, None]
        z -= self.means[groups]
        self.scatter = np.stack([np.asarray(summing @ (z * column[:, None])) for column in z.T], axis=1)

        spread, directions = np.linalg.eigh(self.scatter.sum(axis=0)[:-1, :-1])
        varies = spread > SINGULAR * rows
        self.within_directions, self.within_lengths = directions[:, varies], np.sqrt(spread[varies])
        self.within_freedom = rows - count - int(varies.sum())
        if self.within_freedom < 1:
            raise Unusable("too few groups have several rows to tell the group variance from the residual variance")
        if count <= np.sum(~varies):
            raise Unusable("the formula gives each group its own mean, which leaves no group variance to estimate")

    @property
    def width(self) -> int:
        """Numbers held per data set during a fit, with room to spare so that a batch stays in cache."""
        return int((len(self.sizes) + 24) * self.means.shape[1] ** 2)

    def resampled(self, weights: Floats) -> Sums:
        """From [data set, group] counts. A group drawn twice is two groups, each with its own intercept."""
        z = self.means.shape[1]
        between = np.empty((len(self.sizes), z, z, len(weights)))
        for size, members in enumerate(self.by_size):
            means = self.means[members]
            between[size] = np.tensordot(means[:, :, None] * means[:, None], weights[:, members], (0, 1))
        groups = np.stack([weights[:, members].sum(axis=1) for members in self.by_size])
        return Sums(self.sizes.astype(float), groups, np.tensordot(self.scatter, weights, (0, 1)), between)

    def simulated(self, ratio: float, count: int, generator: np.random.Generator) -> Sums:
        """Data sets with these predictors and groups, coefficients of 0, and normal errors of residual variance 1.

        The sums are drawn from their exact distribution, at a cost that does not grow with the rows.
        """
        one = self.resampled(np.ones((1, len(self.size))))
        groups, within, between = (a.repeat(count, axis=-1) for a in (one.groups, one.within, one.between))
        # Drawn in the predictors' own axes and then turned, as the signs of eigenvectors differ between CPUs.
        along = self.within_directions.T @ generator.standard_normal((len(self.within_directions), count))
        within[:-1, -1] = within[-1, :-1] = self.within_directions * self.within_lengths @ along
        within[-1, -1] = (along**2).sum(axis=0) + generator.chisquare(self.within_freedom, count)
        for size, members in enumerate(self.by_size):
            means = generator.normal(0, np.sqrt(ratio + 1 / self.sizes[size]), (len(members), count))
            between[size, :-1, -1] = between[size, -1, :-1] = self.means[members, :-1].T @ means
            between[size, -1, -1] = np.einsum("gd,gd->d", means, means)
        return Sums(one.sizes, groups, within, between)

    def refit(self, weights: Floats) -> Fits:
        """In the outcome's own units."""
        fits = fit(self.resampled(weights))
        coefficients = self.offset[:, None] + self.unit * fits.coefficients
        return Fits(coefficients, self.unit**2 * fits.covariance, self.unit**2 * fits.residual_variance, fits.ratio)

    def whole(self) -> Fits:
        return self.refit(np.ones((1, len(self.size))))

    def influence(self, whole: Fits) -> Floats:
        """[coefficient, group]: to first order, how far each group pulls the fit, up to a common factor."""
        residual = np.r_[(self.offset - whole.coefficients[:, 0]) / self.unit, 1]
        between = (self.means @ residual) / (1 / self.size + whole.ratio[0])
        scores = self.scatter @ residual + self.means * between[:, None]
        pulls: Floats = whole.covariance[..., 0] @ scores[:, :-1].T
        return pulls

    def null_refits(
        self, contrast: Floats, ratio: float, count: int, seed: int, progress: Callable[[float], None]
    ) -> tuple[Floats, Floats]:
        """The t statistic of a contrast that is truly 0, and the fitted ratio, in each of `count` simulations.

        Neither depends on the other coefficients or on the residual variance, so those need not be simulated.
        """
        generator = np.random.default_rng([seed, 1])  # Apart from the bootstrap's stream.
        t, ratios, done = np.empty(count), np.empty(count), 0
        for size in batch_sizes(count, max(self.width, len(self.size))):
            fits = fit(self.simulated(ratio, size, generator))
            t[done : done + size], ratios[done : done + size] = t_statistic(fits, contrast), fits.ratio
            done += size
            progress(done / count)
        return t, ratios


def standard_error(fits: Fits, contrast: Floats) -> Floats:
    error: Floats = np.sqrt(np.einsum("i,ijd,j->d", contrast, fits.covariance, contrast))
    return error


def t_statistic(fits: Fits, contrast: Floats) -> Floats:
    return contrast @ fits.coefficients / standard_error(fits, contrast)
