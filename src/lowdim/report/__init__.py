"""A self-contained page, and its plots, for one pair of (original, reduced) points."""

from lowdim.errors import MissingExtraError

try:
    from lowdim.report.page import Report
except ModuleNotFoundError as error:
    raise MissingExtraError(
        f'reports need {error.name}; in lowdim\'s folder, run: pip install ".[report]"'
    ) from error

__all__ = ["Report"]
