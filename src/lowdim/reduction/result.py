"""What `reduce` returns."""

import importlib.util
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from lowdim.certification.certificate import Certificate
from lowdim.errors import InputError
from lowdim.maps.projection import Projection
from lowdim.planning.plan import Plan
from lowdim.rows.base import Rows

if TYPE_CHECKING:
    from lowdim.fitting.search import HeldBack
    from lowdim.report import Report


@dataclass(frozen=True, eq=False)
class Reduction:
    """The result of `reduce`.

    Attributes
    ----------
    points : array, frame or tensor
        ``projection.apply(X)``.
    projection : Projection
        The map that was used, with the seed that worked.
    plan : Plan
    certificate : Certificate or None
        The check of `points`; None with ``check=False``.
    draws : int
        How many seeds were tried.
    notes : tuple of str
        Anything that departed from the plan, and why.
    held_back : HeldBack or None
        For a refined map, how some `rows` fared before the fit had seen them: the `violations` of
        `eps` among their own `pairs`, and the `fitted_violations` among their `fitted_pairs` with
        the other rows. `distortion` is the worst of all.
    """

    points: Any = field(repr=False)
    projection: Projection
    plan: Plan
    certificate: Certificate | None
    draws: int = 1
    notes: tuple[str, ...] = ()
    held_back: "HeldBack | None" = None
    _original: Any = field(default=None, repr=False)
    _is_held: bool = field(default=False, repr=False)  # the input is in memory

    def _with_notes(self, *notes: str) -> "Reduction":
        return replace(self, notes=self.notes + notes)

    def _of_input(self, X: Any, rows: Rows) -> "Reduction":
        """The result with a reference to its input, which `report` needs."""
        return replace(self, _original=X, _is_held=rows.held is not None)

    def __str__(self) -> str:
        plan, used = self.plan, self.projection
        head = f"{plan.n:,} points from {used.d:,} to {used.k:,} dimensions"
        lines = (
            [f"{head}, unchanged."]
            if used.family == "identity"
            else [f"{head} by the {used.family} map of seed {used.seed}.", plan.guarantee()]
        )
        check = "Not checked." if self.certificate is None else str(self.certificate)
        return "\n".join([*lines, check, *self._remarks()])

    def _remarks(self) -> list[str]:
        return [*map(str, filter(None, [self.held_back])), *self.plan.notes, *self.notes]

    def report(self, title: str = "", ids: Any = None) -> "Report":
        """Return the page and plots that show this result. They need the `report` extra."""
        from lowdim.report import Report

        if self._original is None:
            raise InputError("a pickled result has no input; use lowdim.report.Report(X, points)")
        shared = {"plan": self.plan, "notes": self._remarks(), "title": title, "ids": ids}
        return Report(self._original, self.points, certificate=self.certificate, **shared)

    def _repr_html_(self) -> str | None:
        held = self._original is not None and self._is_held
        able = held and all(map(importlib.util.find_spec, _REPORT_NEEDS))
        return self.report()._repr_html_() if able else None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_original": None}  # a pickle must not carry the input along


_REPORT_NEEDS = ("matplotlib", "jinja2")


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a search. `result` is the best reduction that it had certified."""

    def __init__(self, result: Reduction) -> None:
        super().__init__()
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.result,)
