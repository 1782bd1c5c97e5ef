"""The one retry in float64, for rows that float32 does not serve."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from lowdim.errors import OutputOverflowError, RoundingError
from lowdim.maps.projection import Projection
from lowdim.reduction.guard import Guard, Promise
from lowdim.rows.base import Rows, Sink
from lowdim.rows.points import FLOAT64
from lowdim.runtime.threads import Workers

Result = TypeVar("Result")


def in_enough_precision(
    rows: Rows, projection: Projection, attempt: Callable[[Projection], Result]
) -> tuple[Result, tuple[str, ...]]:
    """Return ``attempt(projection)``, in float64 if float32 does not serve, and a note if so."""
    try:
        return attempt(projection), ()
    except (RoundingError, OutputOverflowError) as error:
        if projection.dtype_for(rows.dtype) == FLOAT64:
            raise
        cause = "the sums overflow float32"
        if isinstance(error, RoundingError):
            cause = (
                f"rows {error.pair[0]} and {error.pair[1]} differ too little for float32 at the "
                "size of their values. Subtracting the column means, or merging such "
                "near-duplicates, would keep float32, at half the size"
            )
    # Outside the handler, whose traceback holds the first attempt's output.
    result = attempt(dataclasses.replace(projection, precision="float64"))
    return result, (f"The output is float64, because {cause}.",)


class Guarded(NamedTuple):
    projection: Projection  # in the precision that served
    images: Rows
    failures: tuple[str, ...]  # of float64, where the promise is not binding
    notes: tuple[str, ...] = ()


def project_guarded(
    projection: Projection, rows: Rows, promise: Promise, workers: Workers, into: Sink | None = None
) -> Guarded:
    """Project `rows` in a precision that keeps their distances."""
    guard = Guard(rows, workers)

    def attempt(candidate: Projection) -> Guarded:
        images = guard.project(candidate, into)
        return Guarded(candidate, images, guard.review(candidate, promise))

    result, notes = in_enough_precision(rows, projection, attempt)
    return result._replace(notes=notes)
