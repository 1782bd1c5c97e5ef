"""Files that appear whole or not at all."""

import contextlib
import os
import secrets
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

from lowdim.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
Destination: TypeAlias = PathLike | BinaryIO

# What NumPy, SciPy and zipfile raise on a damaged file.
DAMAGE = (
    ValueError,
    TypeError,
    KeyError,
    EOFError,
    SyntaxError,
    OverflowError,
    RuntimeError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def _create(partial: Path) -> tuple[BinaryIO, bool]:
    """Open a new file, and say whether it has no name yet; then a kill leaves nothing behind."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with contextlib.suppress(OSError):  # not every file system can
            return open(os.open(partial.parent, os.O_TMPFILE | os.O_RDWR, 0o666), "r+b"), True
    return partial.open("x+b"), False


@contextlib.contextmanager
def replacing(path: Destination) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` only if the block ends without an error.

    An open file is passed through.
    """
    if not isinstance(path, str | os.PathLike):
        yield path
        return
    target = Path(path).resolve()  # write through a link, as open() does
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is not a regular file; give the name of a file to write")
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        file, nameless = _create(partial)
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
            if nameless:  # src_dir_fd is unused, but makes Python follow the link
                os.link(f"/proc/self/fd/{file.fileno()}", partial, src_dir_fd=file.fileno())
        if target.exists():
            partial.chmod(target.stat().st_mode)
        partial.replace(target)
    except OSError as error:
        if error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)
