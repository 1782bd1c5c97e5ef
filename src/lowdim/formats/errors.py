"""Whatever a format's library raises on a bad file becomes one error that names the file."""

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

from lowdim.errors import InputError, MissingExtraError
from lowdim.runtime.files import DAMAGE

MOST_ROWS = 10**12
MOST_DENSE_COLUMNS = (1 << 31) - 1


class ReadError(InputError):
    pass


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except ReadError:
        raise
    except UnicodeError as error:
        raise ReadError(
            f"cannot read {name}: it is in no format that lowdim reads, or is text that is not "
            f"{getattr(error, 'encoding', 'as stated')}; if so, pass --encoding, such as cp1252 or "
            "utf-16"
        ) from error
    except (*DAMAGE, IndexError, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # the system's complaint, not the format's
            raise
        raise ReadError(f"cannot read {name}: {error or 'it is damaged'}") from error


def library(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'this needs {module}; install it with: pip install "lowdim[{extra}]"'
        ) from error


def require_plausible(shape: tuple[int, ...], is_sparse: bool) -> None:
    if shape[0] > MOST_ROWS or min(shape) < 0 or (shape[-1] > MOST_DENSE_COLUMNS and not is_sparse):
        raise InputError(
            f"it claims a shape of {' x '.join(f'{side:,}' for side in shape)}, and the limits are "
            f"{MOST_ROWS:,} rows and {MOST_DENSE_COLUMNS:,} dense columns"
        )


def require_backed(claimed: int, stored: int) -> None:
    """Refuse values that the bytes in the file cannot account for, even compressed."""
    if claimed > max(1 << 30, 100_000 * stored):
        raise InputError(f"it claims {claimed:,} bytes of values but stores only {stored:,}")
