"""How a search was done."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Search:
    """How one call was answered.

    Attributes
    ----------
    method : {"exact", "projected", "proven", "codes"}
    queries : int
    k : int
        The dimension that was scanned; d for an exact search.
    shortlist : float
        How many rows a query measured in the original space, on average.
    fallbacks : int
        Queries that the small space did not suit, and that were searched exactly.
    recall : float or None
        The share of the true neighbours that `sample` of these queries found. It is 1 for an exact
        search, and None where it was not measured.
    sample : int
    delta : float or None
        For a proven search, the chance that any answer is not exact.
    """

    method: str
    queries: int
    k: int
    shortlist: float
    fallbacks: int = 0
    recall: float | None = None
    sample: int = 0
    delta: float | None = None

    def __str__(self) -> str:
        if self.method == "exact":
            return f"Exact: searched in all {self.k:,} dimensions."
        if self.method == "codes":
            measured = "Their recall was not measured for such a search."
            if self.recall is not None:
                measured = f"Measured: recall {self.recall:.3f} on {self.sample:,} held-out rows."
            return f"Estimated: searched in the codes alone.\n{measured}"
        lines = [
            f"Searched in {self.k:,} dimensions, then measured {self.shortlist:,.0f} rows a query "
            "in the original space."
        ]
        if self.fallbacks:
            lines.append(f"Queries that needed an exact search: {self.fallbacks:,}.")
        if self.delta is not None:
            lines.append(f"Proven: with probability {1 - self.delta:.15g}, every answer is exact.")
        elif self.recall is None:
            lines.append("Recall was not measured on so few queries.")
        else:
            lines.append(f"Sampled: recall {self.recall:.4f} on {self.sample} of the queries.")
        return "\n".join(lines)
