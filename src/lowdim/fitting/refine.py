"""Moving a map until no pair is outside the band: L-BFGS on the pairs that are near its edges."""

from collections import deque
from typing import NamedTuple

import numpy as np

from lowdim.fitting.features import Features, product
from lowdim.fitting.scan import Pairs, Scanner
from lowdim.kernels.cpu.pairs import add_forces, measure_strain
from lowdim.rows.points import Array
from lowdim.runtime.blocks import blocks, ceil_div
from lowdim.runtime.threads import Workers

# Pairs are pushed until they are within this share of eps. Aiming deep is quickest, but near the
# least k only a shallow aim can be met.
_FIRST_AIM, _LAST_AIM, _AIM_STEP = 0.85, 0.96, 0.01
_STEPS = 15  # between scans
_MEMORY = 5
_PARTS = 4


class Fit(NamedTuple):
    matrix: Array
    distortion: float
    rounds: int  # that it took


def _strain(y: Array, pairs: Pairs, aim: float, workers: Workers) -> tuple[float, Array]:
    """Return the sum of the cubed excesses over `aim`, and its gradient in `y`.

    Cubes, more than squares, put the effort on the worst pairs, which alone decide.
    """
    parts = blocks(len(pairs.weights), ceil_div(len(pairs.weights), _PARTS))
    losses, strengths = np.zeros(len(parts)), np.empty(len(pairs.weights))

    def measure(number: slice) -> None:
        part = parts[number.start]
        own = Pairs(*(column[part] for column in pairs))
        losses[number.start] = measure_strain(own.ratios(y), own.weights, aim, strengths[part])

    workers.each(measure, blocks(len(parts), 1), len(strengths) * (y.shape[1] + 30) * 0.2e-9)
    forces = np.zeros_like(y)
    add_forces(y, pairs.first, pairs.second, strengths, forces)
    return float(losses.sum()), forces


def _dot(a: Array, b: Array) -> float:
    return float(np.vdot(a, b))


def _descend(features: Features, y: Array, pairs: Pairs, aim: float) -> Array:
    """Take a few L-BFGS steps, and return the change in the map.

    They are taken on the images, with K as the first guess of the inverse Hessian. Each vector is
    a stack of forces and of K times them, so that a step needs one product with K.
    """
    history: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    loss, forces = _strain(y, pairs, aim, features.workers)
    gradient, total = np.stack([forces, features.image_step(forces)]), np.zeros_like(y)
    size = loss / max(_dot(*gradient), 1e-30)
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
        for length in (3.0**-tries for tries in range(20)):
            trial = y - length * direction[1]
            new_loss, forces = _strain(trial, pairs, aim, features.workers)
            if new_loss <= loss - 1e-4 * length * slope:
                break
        else:
            break
        step, y, loss = -length * direction, trial, new_loss
        total += step[0]
        new_gradient = np.stack([forces, features.image_step(forces)])
        change, gradient = new_gradient - gradient, new_gradient
        curvature, bend = _dot(step[1], change[0]), _dot(*change)
        if curvature > 0 and bend > 0:
            history.append((step, change, curvature))
            size = curvature / bend
    return features.map_step(total)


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
    while True:
        y = product(features.z[:rows], matrix, features.workers)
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
            matrix = matrix + _descend(features, y, scan.active, aim)
