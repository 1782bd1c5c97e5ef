"""The page: one file, with no script and nothing to fetch."""

import base64
import html
import io
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lowdim.certification.certificate import Certificate
from lowdim.certification.certify import certify
from lowdim.errors import InputError
from lowdim.planning.plan import Plan
from lowdim.report import measurements, plots
from lowdim.rows.base import ALL
from lowdim.rows.door import all_points, as_rows
from lowdim.runtime.files import Destination, replacing

_WORST_PAIRS = 10
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("lowdim.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def _or_new(axes: Axes | None) -> Axes:
    if axes is not None:
        return axes
    from matplotlib import pyplot

    return pyplot.subplots()[1]


def _picture(plot: Callable[[Axes], Axes]) -> str:
    figure, file = Figure((7.5, 3.4), layout="constrained"), io.BytesIO()
    plot(figure.subplots())
    figure.savefig(file, format="png", dpi=150, metadata={"Software": None})
    return base64.b64encode(file.getvalue()).decode()


class Report:
    """How well the rows of `Y` keep the distances of the rows of `X`, for people.

    A notebook displays it. `Reduction.report` makes one with its plan filled in.

    Parameters
    ----------
    eps : float, optional
        What to check against, unless a `certificate` is given.
    ids : sequence, optional
        A name for each row. By default a frame's index, or the row's number.
    """

    def __init__(
        self,
        X: Any,
        Y: Any,
        eps: float | None = None,
        *,
        certificate: Certificate | None = None,
        plan: Plan | None = None,
        notes: Sequence[str] = (),
        title: str = "",
        ids: Any = None,
    ) -> None:
        x, y = as_rows(X, "X").beside(as_rows(Y, "Y"))
        both_lazy = x.is_lazy and y.is_lazy
        self._x, self._y = x.take_beside(y, ALL) if both_lazy else map(all_points, (x, y))
        n, ids = self._x.shape[0], x.index if ids is None else list(ids)
        self._ids = range(n) if ids is None else ids
        if not n == self._y.shape[0] == len(self._ids):
            raise InputError(
                f"X has {n:,} rows, but Y has {self._y.shape[0]:,} and ids {len(self._ids):,}"
            )
        self.certificate = certificate or certify(self._x, self._y, eps)
        self._plan, self._notes, self._title = plan, notes, title

    @cached_property
    def _sample(self) -> measurements.PairSample:
        return measurements.sample_pairs(self._x, self._y, self.certificate)

    @cached_property
    def _curve(self) -> measurements.Curve:
        return measurements.distortion_curve(self._x, self._y.shape[1])

    def plot_ratios(self, ax: Axes | None = None) -> Axes:
        """The histogram of ratios, with the band and the extremes."""
        return plots.histogram(_or_new(ax), self._sample, self.certificate)

    def plot_ratio_by_distance(self, ax: Axes | None = None) -> Axes:
        """Each pair's ratio against its original distance."""
        return plots.ratio_by_distance(_or_new(ax), self._sample, self.certificate)

    def plot_distortion_by_k(self, ax: Axes | None = None) -> Axes:
        """This result beside random maps of other sizes, and their bound."""
        return plots.distortion_by_k(_or_new(ax), self._curve, self._y.shape[1], self.certificate)

    def html(self) -> str:
        sample = self._sample
        worst = np.argsort(-np.abs(sample.ratios - 1), kind="stable")[:_WORST_PAIRS]
        verdict, *details = str(self.certificate).splitlines()
        drawings = self.plot_ratios, self.plot_ratio_by_distance, self.plot_distortion_by_k
        return _TEMPLATES.get_template("page.html").render(
            title=self._title,
            shape=(*self._x.shape, self._y.shape[1]),
            ok=self.certificate.ok,
            verdict=verdict,
            details=[*details, *self._notes],
            sample=sample,
            pictures=[_picture(plot) for plot in drawings],
            worst=[
                (
                    *(self._ids[row] for row in sample.pairs[at]),
                    sample.distances[at],
                    sample.ratios[at],
                )
                for at in worst
            ],
            explanation=self._plan and self._plan.explain(),
        )

    def save(self, path: Destination) -> None:
        with replacing(path) as file:
            file.write(self.html().encode(errors="replace"))

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 44em; border: 0"  # a frame keeps our styles to ourselves
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.html())}"></iframe>'
