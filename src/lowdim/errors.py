"""The errors that lowdim raises on purpose, and its warnings. Any other error is a bug."""


class InputError(ValueError):
    """A value that was passed in, or a file, cannot be used."""


class InputTypeError(TypeError):
    """Something of the wrong type was passed in."""


class DistortionError(ValueError):
    """Some pair of rows could not be kept within eps.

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


class RoundingError(DistortionError):
    """Two rows differ too little, beside their size, for the floating-point type."""


class OutputOverflowError(InputError):
    """Finite input gave sums too large for the floating-point type."""


class TooLargeError(InputError, MemoryError):
    """The result would not fit in this machine's memory."""


class MissingExtraError(ModuleNotFoundError):
    """An optional package is needed."""


class DistortionWarning(UserWarning):
    """Points were returned although some of their distances are not kept."""


class DriftWarning(UserWarning):
    """Rows are so unlike those that an encoder was fitted on that their recall will suffer."""
