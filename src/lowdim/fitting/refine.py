"""Moving a map until no pair is outside the band: L-BFGS on the pairs that are near its edges."""

from collections import deque
from typing import NamedTuple, TypeAlias

import numpy as np

from lowdim.fitting.features import Features, padded
from lowdim.fitting.originals import Pairs
from lowdim.fitting.scan import Scanner
from lowdim.kernels.cpu.pairs import add_forces, measure_strain
from lowdim.rows.points import Array
from lowdim.runtime.blocks import blocks, ceil_div
from lowdim.runtime.costs import SUMMING_SECONDS
from lowdim.runtime.threads import Workers

# Pairs are pushed until they are within this share of eps. Aiming deep is quickest, but near the
# least k only a shallow aim can be met.
_FIRST_AIM, _LAST_AIM, _AIM_STEP = 0.85, 0.96, 0.01
_STEPS = 15  # between scans
_MEMORY = 5
_STALE = 100  # times the loss at which curvatures were measured; a cube's grow with it
_PARTS, _LEAST_PART = 16, 20_000  # of the watched pairs
_OWNED_RUN = 64  # rows


_History: TypeAlias = deque[tuple[Array, Array, float]]  # steps, changes of gradient, curvatures


class Fit(NamedTuple):
    matrix: Array
    distortion: float
    rounds: int  # that it took


class _Strain:
    """The sum of the pairs' cubed excesses over `aim`, as a function of the images.

    Cubes, more than squares, put the effort on the worst pairs, which alone decide.
    """

    def __init__(self, y: Array, pairs: Pairs, aim: float, workers: Workers) -> None:
        self._aim, self._workers, count = aim, workers, len(pairs.weights)
        self._parts = [
            pairs.where(part) for part in blocks(count, max(_LEAST_PART, ceil_div(count, _PARTS)))
        ]
        self._lists = [
            (np.empty(len(part.weights), np.int32), np.empty(len(part.weights), y.dtype))
            for part in self._parts
        ]
        self._counts, self._forces = [0] * len(self._parts), padded(len(y), y.shape[1], y.dtype)
        self._pair_seconds = (y.shape[1] + 30) * SUMMING_SECONDS / 2
        self._seconds = count * self._pair_seconds
        # Each thread owns some rows, so every sum keeps its order.
        threads, runs = workers.count(self._seconds), np.arange(len(y)) // _OWNED_RUN
        self._owned = [runs % threads == thread for thread in range(threads)]

    def loss(self, y: Array) -> float:
        losses = np.zeros(len(self._parts))

        def measure(number: slice) -> None:
            at = number.start
            (first, second, weights), lists = self._parts[at], self._lists[at]
            losses[at], self._counts[at] = measure_strain(
                y, first, second, weights, self._aim, *lists
            )

        self._workers.each(measure, blocks(len(losses), 1), self._seconds)
        return float(losses.sum())

    def forces(self, y: Array) -> Array:
        """The gradient of the latest loss."""

        def push(number: slice) -> None:
            for part, lists, count in zip(self._parts, self._lists, self._counts, strict=True):
                strained, strengths = (each[:count] for each in lists)
                owned = self._owned[number.start]
                add_forces(y, part.first, part.second, strained, strengths, owned, self._forces)

        self._forces.fill(0)
        seconds = 4 * sum(self._counts) * self._pair_seconds
        self._workers.each(push, blocks(len(self._owned), 1), seconds)
        return self._forces


def _dot(a: Array, b: Array) -> float:
    return float(np.vdot(a, b))


def _descend(
    features: Features,
    y: Array,
    k: int,
    pairs: Pairs,
    aim: float,
    history: _History,
    last_loss: float,
) -> tuple[Array, float]:
    """Take a few L-BFGS steps from the images `y`, and return the change in the map and the loss.

    The damping is the first guess of the inverse Hessian. Each vector is stacked with its damped
    form, so that a step damps only once. The `history` outlives a scan that adds little loss.
    """
    strain = _Strain(y, pairs, aim, features.workers)
    loss = strain.loss(y)
    gradient = features.gradient(strain.forces(y), k)
    total, move, trial = (
        np.zeros_like(gradient),
        padded(len(y), k, y.dtype),
        padded(len(y), k, y.dtype),
    )
    size = loss / max(_dot(*gradient), 1e-30)
    if loss > _STALE * last_loss:
        history.clear()
    if history:
        size = history[-1][2] / _dot(*history[-1][1])
    for _ in range(_STEPS):
        direction, shares = gradient.copy(), []
        for step, change, curvature in reversed(history):
            shares.append(_dot(step[1], direction[0]) / curvature)
            direction -= shares[-1] * change
        direction *= size
        for step, change, curvature in history:
            direction += (shares.pop() - _dot(change[0], direction[1]) / curvature) * step
        slope = _dot(gradient[0], direction[1])
        if not slope > 0:
            break
        features.move_images(direction, move)
        for length in (3.0**-tries for tries in range(20)):
            new_loss = strain.loss(np.subtract(y, move, out=trial))
            if new_loss <= loss - 1e-4 * length * slope:
                break
            move /= 3
        else:
            break
        step, loss = -length * direction, new_loss
        y, trial = trial, y
        total += step
        new_gradient = features.gradient(strain.forces(y), k)
        change, gradient = new_gradient - gradient, new_gradient
        curvature, bend = _dot(step[1], change[0]), _dot(*change)
        if curvature > 0 and bend > 0:
            history.append((step, change, curvature))
            size = curvature / bend
    return features.move_map(total), loss


def refine(
    features: Features,
    scanner: Scanner,
    rows: int,
    matrix: Array,
    eps: float,
    rounds: int,
    patience: int,
) -> Fit:
    """Fit the first `rows` rows to `eps`, and return the best map seen.

    It gives up after `rounds`, or once `patience` rounds have not removed many of the violations.
    """
    best, counts = (matrix, np.inf), []
    history: _History = deque(maxlen=_MEMORY)
    loss = 0.0
    while True:
        y = features.images(matrix, rows)
        scan = scanner.scan(y, eps)
        if scan.distortion < best[1]:
            best = matrix, scan.distortion
        counts.append(scan.violations)
        recent, earlier = counts[-patience:], counts[:-patience]
        stalled = len(earlier) > 1 and min(recent) > 0.6 * min(earlier) + 10
        if not scan.violations or len(counts) > rounds or stalled:
            return Fit(*best, len(counts) - 1)
        aim = min(_FIRST_AIM + _AIM_STEP * (len(counts) - 1), _LAST_AIM) * eps
        with np.errstate(all="ignore"):  # a trial step may overflow, and is then shortened
            step, loss = _descend(features, y, matrix.shape[1], scan.active, aim, history, loss)
            matrix = matrix + step
