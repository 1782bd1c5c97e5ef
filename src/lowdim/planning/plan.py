"""A plan, and how it reads."""

import math
import textwrap
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from lowdim.bounds.bound import Design, Problem
from lowdim.bounds.textbook import textbook_dim
from lowdim.maps.families import BOUNDS
from lowdim.maps.projection import Projection
from lowdim.runtime import archives
from lowdim.runtime.memory import describe_bytes


def squared_eps(eps: float, squared: bool) -> float:
    """The eps on squared distances that keeps what the user's `eps` asks for."""
    return eps if squared else eps * (2 - eps)


@dataclass(frozen=True)
class Plan:
    """A family and a k for `n` points in `d` dimensions, and what they guarantee.

    Attributes
    ----------
    k : int
        What the bound asks for, even above `d`, or the k that was given.
    eps : float or None
        As given, or the least that `k` buys; None if it buys none. It bounds plain distances if
        `squared` is False.
    proven : bool
        For any such points, all `pairs` stay within eps with probability ``1 - delta``.
    failure : float
        The bound on the chance that any pair fails.
    scale : float
        What the map's unit-variance entries are multiplied by.
    sparsity : int or None
        The non-zeros in each column, for the sparse family.
    output_bytes : int
        The size of the projected points.
    notes : tuple of str
        Why projecting gains nothing, where that is so.
    """

    n: int
    d: int
    k: int
    family: str
    eps: float | None
    delta: float
    proven: bool
    failure: float
    pairs: int
    squared: bool
    scale: float
    sparsity: int | None
    output_bytes: int
    notes: tuple[str, ...]
    _problem: Problem = field(repr=False)
    _design: Design = field(repr=False)
    _random: "Plan | None" = field(default=None, repr=False)  # the plan that a fit improved on

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan._restore, ({"format": archives.PLAN, "version": 1, "fields": asdict(self)},)

    @staticmethod
    def _restore(description: archives.Description) -> "Plan":
        """Pickles of a fitted estimator name this method and its class, so neither can move."""
        archives.version_of(description, archives.PLAN, newest=1)

        def build(fields: dict[str, Any]) -> Plan:
            parts: dict[str, Any] = {
                "_problem": Problem(**fields["_problem"]),
                "_design": Design(**fields["_design"]),
                "_random": fields["_random"] and build(fields["_random"]),
            }
            return Plan(**fields | parts)

        return build(description["fields"])

    @property
    def reduces(self) -> bool:
        return self.k < self.d

    @property
    def _met(self) -> bool:
        """Whether the bound, or the estimate in its place, is within delta."""
        return self._design.failure <= self._problem.budget

    def projection(self, seed: int = 0) -> Projection:
        """Draw the planned map."""
        return Projection(
            self.d, self.k, self.family, seed, scale=self.scale, sparsity=self.sparsity
        )

    def reducing_projection(self, seed: int, k: int | None) -> Projection:
        """The planned map or, if that would not reduce, the identity, padded to a given `k`."""
        return (
            self.projection(seed) if self.reduces else Projection(self.d, k or self.d, "identity")
        )

    def fitted(self, k: int, eps: float | None, output_bytes: int) -> "Plan":
        """The plan's counterpart for a map that was fitted to the points, which nothing proves."""
        return replace(
            self,
            k=k,
            eps=eps,
            output_bytes=output_bytes,
            family="fitted",
            scale=1.0,
            sparsity=None,
            proven=False,
            failure=1.0,
            notes=(),
            _random=self,
        )

    def guarantee(self) -> str:
        """What the plan promises, in a sentence or two."""
        if self._random is not None:
            return "Not proven: this map was fitted to these points, and says nothing of others."
        if not BOUNDS[self.family].proves:
            estimate = "no eps below 1" if self.eps is None else f"eps = {self.eps:.4g}"
            met = self._met or self.eps is None
            return (
                f"Not proven: the {self.family} family has no usable theorem. At this k, the "
                f"rotation that it imitates {'gives' if met else 'does not give'} {estimate}."
            )
        if self.eps is None:
            return f"Not proven: the bound gives no eps below 1 at k = {self.k:,}."
        if not self.proven:
            return f"Not proven: the bound does not give eps = {self.eps:.4g} at k = {self.k:,}."
        eps = squared_eps(self.eps, self.squared)
        return (
            f"Proven: with probability {1 - self.delta:.15g}, all squared distances stay within "
            f"1 +- {eps:.4g} (plain distances: {math.sqrt(1 - eps):.4g} to "
            f"{math.sqrt(1 + eps):.4g} times)."
        )

    def __str__(self) -> str:
        head = (
            f"{self.n:,} points from {self.d:,} to {self.k:,} dimensions by the {self.family} "
            f"family; the output takes {describe_bytes(self.output_bytes)}."
        )
        return "\n".join([head, self.guarantee(), *self.notes])

    def explain(self) -> str:
        """Walk the proof, step by step, with this plan's numbers."""
        if self._random is not None:
            rest = self._random.explain().split("\n\n")[1:]
            random = f"a random {self._random.family} map with k = {self._random.k:,}"
            return "\n\n".join([str(self), f"For comparison, the argument for {random}:", *rest])
        design = self._design
        total = min(1.0, self.pairs * design.failure)
        steps = [
            f"One vector. The map is A = R / sqrt(c), where R is {self.k:,} x {self.d:,} with "
            f"entries of variance 1, and c = {design.divisor:,.6g}. It is linear, so a pair "
            "matters only through its difference u. The pair fails if its ratio, |Au|^2 / |u|^2, "
            f"is outside 1 +- eps, with eps = {design.eps:.4g}."
            + ("" if self.squared else " That is 2e - e^2, for an error e in plain distances."),
            *BOUNDS[self.family].steps(self._problem, design),
            f"Union bound. Each of the {self.pairs:,} pairs fails with probability at most "
            f"{design.failure:.3g}, so any of them with at most {total:.3g}. That is "
            f"{'within' if self._met else 'more than'} delta = {self.delta:g}.",
            self._comparison(),
        ]
        paragraphs = [
            textwrap.fill(f"{number}. {step}", 96, subsequent_indent="   ")
            for number, step in enumerate(steps, 1)
        ]
        return "\n\n".join([str(self), *paragraphs])

    def _comparison(self) -> str:
        if not self.eps:
            return f"k. The textbook's bound needs an eps between 0 and 1; k = {self.k:,} has none."
        textbook = textbook_dim(self.n, squared_eps(self.eps, self.squared), self.delta)
        return (
            "k. The textbook loosens both tails to exp(-k eps^2 / 8) and counts n^2 pairs, which "
            f"gives k = 8 / eps^2 ln(2 n^2 / delta) = {textbook:,}. This plan's k is {self.k:,}, "
            f"{self.k / textbook:.0%} of that."
        )
