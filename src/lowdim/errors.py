"""The errors that callers may want to tell apart. All are ValueErrors."""


class DistortionError(ValueError):
    """`reduce` could not keep every checked pair within eps.

    Attributes
    ----------
    pair : tuple of int
        The rows that fared worst in the last attempt.
    ratio : float
        Their squared distance after, over their squared distance before.
    """

    def __init__(self, message: str, pair: tuple[int, int], ratio: float) -> None:
        super().__init__(message, pair, ratio)
        self.pair, self.ratio = pair, ratio

    def __str__(self) -> str:
        return str(self.args[0])


class OutputOverflowError(ValueError):
    """Finite input gave sums too large for the floating-point type."""


class TooLargeError(ValueError, MemoryError):
    """The result would not fit in this machine's memory."""
