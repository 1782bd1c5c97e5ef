"""The search over k, or over eps at a given k. It proposes maps; `certify` has the last word."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from lowdim.errors import InputError
from lowdim.fitting.features import Features, hybrid
from lowdim.fitting.originals import NO_PAIRS
from lowdim.fitting.refine import Fit, refine
from lowdim.fitting.scan import Scan, Scanner
from lowdim.geometry.choose import geometry_of, placed
from lowdim.geometry.directions import principal_directions, product
from lowdim.maps.projection import Projection
from lowdim.rows.points import FLOAT32, FLOAT64, Array, Points
from lowdim.runtime.blocks import row_blocks
from lowdim.runtime.costs import MEMORY_SECONDS
from lowdim.runtime.memory import require_memory
from lowdim.runtime.threads import Workers

# Rounds of refinement for each effort. They are counted, not timed, so that a search repeats.
ROUNDS = (0, 40, 150, 600)
_USUAL_ROUND = 3e10  # multiply-adds; cheaper rounds count for less, and dearer ones for more
_MOST_WORK = 6e12  # multiply-adds in one pass over all pairs
_WIDEST = 1 << 14  # wider or sparse rows first go through a random map
_MARGIN = 0.99  # of eps, for the scan's rounding
DIRECTIONS = 320  # principal ones found at the start; a start uses up to k/2 of them
_FIRST_VIOLATIONS = 20  # for each row: an unrefined map with fewer is quick to mend
_LAST_ROUNDS = 25
_FOUR_DIGITS, _SEVEN_DIGITS = 1e6, 1e9  # the spreads that int16 and float32 serve


@dataclass(frozen=True)
class HeldBack:
    """How the rows that the fit had not yet seen fared, before its last refinement."""

    rows: int
    pairs: int  # among those rows
    violations: int
    eps: float
    distortion: float
    fitted_pairs: int = 0  # of one of those rows and one that the fit had seen
    fitted_violations: int = 0

    def __str__(self) -> str:
        own = f"{100 * self.violations / self.pairs:.3g}% of their {self.pairs:,} own pairs"
        if self.fitted_pairs:
            share = self.fitted_violations / self.fitted_pairs
            own += f" and {100 * share:.3g}% of their distances to the other rows"
        return (
            f"Before the last refinement, {self.rows:,} rows were still unseen: {own} were "
            f"outside eps = {self.eps:.3g}, the worst by {self.distortion:.2g}. "
            "Expect the like of new rows."
        )


class Candidate(NamedTuple):
    matrix: Array  # (the base's k, k)
    distortion: float  # as the scan saw it, in the fit's own precision
    held_back: HeldBack | None = None


class Search:
    def __init__(
        self,
        x: Points,
        planned_k: int,
        seed: int,
        effort: int,
        workers: Workers,
        progress: Callable[[float], None],
    ) -> None:
        self._progress = progress
        (n, d), self._workers, self._rounds = x.shape, workers, float(ROUNDS[effort])
        self._random, self._effort = np.random.default_rng([seed, 2]), effort
        direct = isinstance(x, np.ndarray) and d <= _WIDEST
        width = d if direct else min(d, max(planned_k, min(2 * n, 2048)))
        self.base = Projection(d, d, "identity") if width == d else Projection(d, width, seed=seed)
        work = math.comb(n, 2) * (geometry_of(x, workers).width + width + 300)
        if work > _MOST_WORK:
            raise InputError(
                f"the smallest k for {n:,} rows would take {work:.1e} multiply-adds for each pass "
                f"over the pairs, and the limit is {_MOST_WORK:.0e}; search on a sample of at most "
                f"{int(n * math.sqrt(_MOST_WORK / work)):,} rows, or leave out smallest"
            )
        require_memory(32 * n * width, "the search for the smallest k", "search on fewer rows")
        x = x[self._random.permutation(n)]
        self._n = n
        self._seen = n - min(max(n // 20, 2), 500) if effort and n >= 20 else n
        z, self._scanner, spread = self._centred(x)
        self._directions, sizes = principal_directions(
            z[: self._seen], DIRECTIONS, self._random, workers
        )
        self._features = Features(z, self._directions, sizes, spread <= _FOUR_DIGITS, workers)

    def _centred(self, x: Points) -> tuple[Array, Scanner, float]:
        """Return the base's images, centred and scaled, a scanner in their units, and their spread.

        That is the largest squared length over the least squared distance, or at least half of
        `_FOUR_DIGITS`. The images are in float32, unless the spread needs more.
        """
        workers, images = self._workers, x
        if self.base.family != "identity":
            images = np.empty((self._n, self.base.k))
            for rows in row_blocks(self._n, self.base.k, 1 << 22):
                self.base.apply(x[rows].astype(np.float64), out=images[rows])
        rough = geometry_of(images, workers)
        mean, numbers = rough.zero_sums(1), np.arange(self._n)
        rough.add_to(mean, numbers, 0 * numbers, np.full(self._n, 1 / self._n), workers)
        longest = rough.exact(numbers, 0 * numbers, placed(mean, np.ones(1), rough.frame)).max()
        wanted = rough.frame.exponent + math.frexp(math.sqrt(longest))[1]
        originals = geometry_of(x, workers, exponent=wanted)
        power = rough.frame.exponent - originals.frame.exponent
        scanner = Scanner(originals, self.base.k, self._random.spawn(1)[0], workers)
        longest = math.ldexp(longest, 2 * power) or 1.0
        spread = longest / scanner.originals.least_square(longest / _FOUR_DIGITS * 2)
        z = np.empty(images.shape, FLOAT32 if spread < _SEVEN_DIGITS else FLOAT64)
        scaled, centre = placed(images, originals.scales, originals.frame), np.ldexp(mean[0], power)

        def fill(rows: slice) -> None:
            z[rows] = scaled[rows].centred(centre, z.dtype)

        workers.each(fill, row_blocks(*z.shape), z.size * MEMORY_SECONDS)
        return z, scanner, spread

    def report_progress(self) -> None:
        self._progress(0.9 * min(1, 1 - self._rounds / max(1, ROUNDS[self._effort])))

    def _start(self, k: int) -> Array:
        return hybrid(self._directions, k, self._random, self._workers)

    def _scan(self, matrix: Array, eps: float, enough: float = math.inf) -> Scan:
        y = self._features.images(matrix, self._n)
        if (least := self._scanner.least_violations(y, eps)) > enough:
            return Scan(NO_PAIRS, math.inf, math.ceil(least))
        return self._scanner.scan(y, eps, enough)

    def _price(self, k: int) -> float:
        """What one round at this k counts for."""
        work = 16 * self._n * min(self._n, 2 * self.base.k) * (k + 16)
        return min(max(math.sqrt(work / _USUAL_ROUND), 0.1), 3)

    def _fit(self, rows: int, matrix: Array, eps: float, budget: float) -> Fit:
        price = self._price(matrix.shape[1])
        rounds, patience = math.ceil(budget / price), max(3, int(1.5 / price))
        return refine(self._features, self._scanner, rows, matrix, eps, rounds, patience)

    def _refine(self, matrix: Array, eps: float) -> Fit:
        fit = self._fit(self._seen, matrix, eps, self._rounds)
        self._rounds -= max(1, fit.rounds) * self._price(matrix.shape[1])
        self.report_progress()
        return fit

    def _shrunk(self, matrix: Array, k: int) -> Array:
        y = product(self._features.z[: self._seen], matrix, self._workers)
        directions = np.linalg.eigh(y.T @ y)[1][:, ::-1]
        return np.asarray(matrix @ hybrid(directions, k, self._random, self._workers))

    def _held_back(self, matrix: Array, eps: float) -> HeldBack:
        """Two new rows fare worse than a new and a fitted one, so each kind is counted apart."""
        y, unseen = self._features.images(matrix, self._n), self._n - self._seen
        own, across, worst = self._scanner.count_outside(y, eps, self._seen)
        return HeldBack(unseen, math.comb(unseen, 2), own, eps, worst, unseen * self._seen, across)

    def _finish(self, matrix: Array, eps: float) -> Candidate:
        """Let the fit see the rows that were held back."""
        report = self._held_back(matrix, eps) if self._seen < self._n else None
        fit = self._fit(self._n, matrix, _MARGIN * eps, _LAST_ROUNDS * self._effort)
        return Candidate(fit.matrix, fit.distortion, report)

    def exact(self, k: int) -> Iterator[Candidate]:
        """Yield the map that keeps every distance, if the affine rank is `k` or less."""
        z, found = self._features.z, self._directions.shape[1]
        if k < found or k < 1:
            return
        directions = principal_directions(z, k + 1, self._random, self._workers)[0]
        rank = directions.shape[1]
        if rank > k:
            return
        if self.base.family != "identity":
            # Undo the base's distortion: give rows that span the space their true inner products.
            offsets = product(z - z[0], directions, self._workers).astype(np.float64)
            chosen = linalg.qr(offsets.T, mode="r", pivoting=True)[1][:rank].astype(np.int64)
            ends = np.meshgrid(*[np.concatenate([[0], chosen])] * 2)
            apart = self._scanner.originals.squares(ends[0].ravel(), ends[1].ravel()).reshape(
                rank + 1, -1
            )
            squares, axes = np.linalg.eigh((apart[0, 1:] + apart[1:, :1] - apart[1:, 1:]) / 2)
            coordinates = axes * np.sqrt(np.maximum(squares, 0))
            directions = directions @ np.linalg.lstsq(offsets[chosen], coordinates)[0]
        yield Candidate(directions, 0)

    def _unrefined(self, eps: float, most: int) -> tuple[Array | None, int | None]:
        """Return the least start that holds, and the first k that is easy to mend."""
        easy, passing, failing, k = None, None, 0, max(1, most // 64)
        allowed = min(_FIRST_VIOLATIONS * self._n, math.comb(self._n, 2) / 10)
        while failing < k <= most and (passing is None or passing.shape[1] > k):
            matrix = self._start(k)
            scan = self._scan(matrix, _MARGIN * eps, 20 * allowed if easy is None else 0)
            if easy is None and scan.violations <= allowed:
                easy = k
            if scan.violations:
                failing = k
            else:
                passing = matrix
            if passing is None:  # in short strides near the first easy one
                stride = 1.3 if easy is None and scan.violations < 20 * allowed else 2
                k = min(most, math.ceil(k * stride))
            elif passing.shape[1] > failing * (1.4 if self._effort else 1.05):
                k = (failing + passing.shape[1]) // 2
        return passing, easy

    def smaller_maps(self, eps: float, most: int) -> Iterator[Candidate]:
        """Yield maps that seem to hold `eps` on all rows, with ever less k, of at most `most`."""
        most, aim = min(most, self.base.k - 1, self._n - 2), _MARGIN * eps
        passing, easy = self._unrefined(eps, most)
        if passing is not None:
            yield Candidate(passing, aim)
        offered = ceiling = most + 1 if passing is None else passing.shape[1]
        fits: list[Array] = []
        failing, k = 0, min(easy or most, ceiling - 1)
        while self._rounds > 0 and failing < k < ceiling:
            fit = self._refine(self._shrunk(fits[-1], k) if fits else self._start(k), aim)
            if fit.distortion > aim:
                failing = k
            else:
                fits.append(fit.matrix)
                ceiling = k
                # The first is finished at once, to have something if the search is cut short.
                if len(fits) == 1 and (first := self._finish(fit.matrix, eps)).distortion <= aim:
                    offered = k
                    yield first
            if ceiling <= failing * (1 + 0.1 / self._effort**2):
                break
            stride = 0.7 if fit.rounds <= 6 else 0.85
            k = (
                max(math.isqrt(failing * ceiling), failing + 1)
                if failing
                else int(ceiling * stride)
            )
        matrix = fits[-1] if fits else None
        while matrix is not None and matrix.shape[1] < offered:
            last = self._finish(matrix, eps)
            if last.distortion <= aim:
                yield last
                return
            # The rows held back need more room: add faint coordinates for the fit to grow.
            extra = self._start(min(2 * math.ceil(matrix.shape[1] / 16), self.base.k))
            matrix = np.hstack([matrix, extra[:, extra.shape[1] // 2 :] * 0.1])

    def better_maps(self, k: int) -> Iterator[Candidate]:
        """Yield maps to `k` dimensions that seem to have ever less distortion."""
        matrix = self._start(k)
        reached, stride = self._scan(matrix, 1e-3).distortion, 0.6
        yield Candidate(matrix, reached)
        while self._rounds > 0 and stride < 0.98 and reached > 2e-3:
            aim = min(reached, 1) * stride
            fit = self._refine(matrix, aim)
            if fit.distortion < reached:
                matrix, reached = fit.matrix, fit.distortion
            if fit.distortion > aim:
                stride = math.sqrt(stride)
        if self._effort:
            yield self._finish(matrix, max(reached, 1e-4) / _MARGIN)
