"""What a check found."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Quantiles:
    """How the ratios of distinct rows are spread.

    Attributes
    ----------
    low, median, high : float
        The 1%, 50% and 99% quantiles.
    pairs : int
        How many ratios they come from.
    sampled : bool
        Those are a uniform sample, and not all pairs.
    """

    low: float
    median: float
    high: float
    pairs: int
    sampled: bool

    def __str__(self) -> str:
        source = f" (sampled: {self.pairs:,} random pairs)" if self.sampled else ""
        return (
            f"The median ratio is {self.median:.4g}, and the middle 98% run from {self.low:.4g} "
            f"to {self.high:.4g}{source}."
        )


@dataclass(frozen=True)
class Certificate:
    """The distortion of the pairs that were checked. Ratios are of squared distances.

    Attributes
    ----------
    ok : bool or None
        No checked pair is outside ``1 +- eps``. None if no eps was given.
    exact : bool
        Every pair was checked (*certified*). Otherwise the result is *sampled*.
    eps : float or None
    pairs : int
        All pairs, or the size of the uniform sample.
    near_pairs : int
        Near neighbours checked on top of the sample.
    duplicates, violations : int
        Checked pairs of equal rows, and checked pairs outside ``1 +- eps``.
    min_ratio, max_ratio : float
        Both are 1 if no two checked rows differ; equal rows that were sent apart give inf.
    min_pair, max_pair : tuple of int, or None
        The rows that have those ratios.
    violating_share, confidence : float or None
        If sampled with an eps: with this confidence, at most this share of all pairs violate it.
    quantiles : Quantiles or None
        The median ratio, and the 1% and 99% quantiles. None if only equal rows were drawn.
    """

    ok: bool | None
    exact: bool
    eps: float | None
    pairs: int
    near_pairs: int
    duplicates: int
    violations: int
    min_ratio: float
    max_ratio: float
    min_pair: tuple[int, int] | None
    max_pair: tuple[int, int] | None
    violating_share: float | None
    confidence: float | None
    quantiles: Quantiles | None = None

    @property
    def worst_ratio(self) -> float:
        """The ratio of `worst_pair`."""
        return max(self.min_ratio, self.max_ratio, key=lambda ratio: abs(ratio - 1))

    @property
    def worst_pair(self) -> tuple[int, int] | None:
        """The rows whose ratio is furthest from 1."""
        return self.min_pair if self.worst_ratio == self.min_ratio else self.max_pair

    @property
    def distortion(self) -> float:
        """The least eps that the checked pairs meet."""
        return abs(self.worst_ratio - 1)

    def __str__(self) -> str:
        return "\n".join([self._verdict(), *self._details()])

    def _verdict(self) -> str:
        checked = (
            f"all {self.pairs:,} pairs"
            if self.exact
            else f"{self.pairs:,} random pairs"
            + (f" and {self.near_pairs:,} near neighbours" if self.near_pairs else "")
        )
        if self.eps is None:
            return f"Measured on {checked}: distortion {self.distortion:.3g}."
        if not self.ok:
            return f"Failed: {self.violations:,} outside eps = {self.eps:.4g}, among {checked}."
        if self.exact:
            return f"Certified: {checked} are within eps = {self.eps:.4g}."
        return f"Sampled: no pair outside eps = {self.eps:.4g} among {checked}."

    def _details(self) -> list[str]:
        lines = []
        if self.violating_share is not None:
            lines.append(
                f"With {100 * (self.confidence or 0):.4g}% confidence, at most "
                f"{100 * self.violating_share:.2g}% of all pairs are outside."
            )
        if self.worst_pair is not None:
            lines.append(
                f"Squared distances changed by {self.min_ratio:.4g} to {self.max_ratio:.4g} times "
                f"(plain distances: {math.sqrt(self.min_ratio):.4g} to "
                f"{math.sqrt(self.max_ratio):.4g}); "
                f"the worst pair is rows {self.worst_pair[0]} and {self.worst_pair[1]}."
            )
            if self.quantiles is not None:
                lines.append(str(self.quantiles))
        if self.duplicates:
            lines.append(f"Pairs of equal rows: {self.duplicates:,}.")
        return lines
