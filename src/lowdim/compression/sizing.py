"""The search for the fewest bytes that reach a recall."""

import math
from collections.abc import Callable
from typing import NamedTuple

from lowdim.compression.model import Model
from lowdim.compression.recall import Recall
from lowdim.compression.tables import Tables
from lowdim.errors import InputError
from lowdim.rows.base import Rows

MOST_TRIES = 8  # each has rotations of its own, and intervals pay for the choice among them
_NEAR_ENOUGH = 0.015  # of the size
_FIRST_DEVIATION = 0.13  # times the share that may be missed: about right for embeddings


class Trial(NamedTuple):
    tables: Tables
    data: Rows
    recall: Recall


def _next_deviation(tried: list[tuple[float, float]], allowed: float) -> float:
    """The misses grow about as the deviation does; the last two tries tell the power."""
    (deviation, missed), power = tried[-1], 1.0
    if len(tried) > 1 and abs(apart := math.log(deviation / tried[-2][0])) > 0.2:
        power = min(max(math.log(missed / tried[-2][1]) / apart, 0.4), 1.5)
    return float(deviation * (allowed / missed) ** (1 / power))


def least_size(model: Model, wanted: float, attempt: Callable[[int, int], Trial]) -> Trial:
    """Return the smallest trial that reaches the recall. `attempt` takes a size and a number."""
    failing, best, allowed = model.smallest - 1, None, 1 - wanted
    tried: list[tuple[float, float]] = []
    size = model.size_for(_FIRST_DEVIATION * allowed)
    for number in range(MOST_TRIES):
        if best is None and number == MOST_TRIES - 1:
            size = model.largest
        trial = attempt(size, number)
        is_last_hope = size == model.largest
        if (trial.recall.mean if is_last_hope else trial.recall.least) >= wanted:
            best = trial
        elif is_last_hope:
            raise InputError(
                f"even {size:,} bytes a row reach a recall of only {trial.recall.mean:.3f}, and "
                f"not {wanted:g}: the neighbours are too close to tell apart. Ask for less, or "
                "give bytes_per_row"
            )
        else:
            failing = size
        tried.append((model.deviation(size), max(1 - trial.recall.least, allowed / 8)))
        del trial  # its bytes may fill a large file
        slack = math.ceil(_NEAR_ENOUGH * size)
        # Aim a little high, as only a try that passes can end the search.
        size = max(model.size_for(_next_deviation(tried, 0.98 * allowed)), failing + slack)
        size = min(size, model.largest)
        if best is not None:
            passing = best.tables.bytes_per_row
            if size > passing - slack:
                if passing - failing <= 4 * slack or tried[-1][1] <= allowed:
                    break
                size = (failing + passing) // 2
    assert best is not None
    return best
