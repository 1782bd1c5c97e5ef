"""The one way to save, load and pickle: a description with a format and a version.

A description is a dict of JSON's values and arrays. Without arrays its file is the JSON itself.
With them it is a .npz, with no pickle in it.
"""

import abc
import contextlib
import json
import math
import os
import struct
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import IO, Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse

from lowdim.errors import InputError
from lowdim.runtime.files import DAMAGE, Destination, PathLike, replacing
from lowdim.runtime.memory import require_memory

Description: TypeAlias = dict[str, Any]

LARGEST_DESCRIPTION = 1 << 27  # room for the names of several million columns
MAP, INDEX, SKETCH, PLAN = "lowdim map", "lowdim index", "lowdim sketch", "lowdim plan"
CODES, ENCODER = "lowdim codes", "lowdim encoder"
_NOUNS = {
    MAP: "a map",
    INDEX: "an index",
    SKETCH: "a sketch",
    CODES: "codes",
    ENCODER: "an encoder",
}
_MAPPED = "codes"  # the one array that stays in its file
_SPARSE_PARTS = ("data", "indices", "indptr")


class InBlocks(NamedTuple):
    """An array that is written a block of rows at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    blocks: Callable[[], Iterable[Any]]


class InFile(NamedTuple):
    """An array that was left where it lies."""

    file: IO[bytes]
    offset: int
    shape: Any
    dtype: np.dtype[Any]


class Saved(abc.ABC):
    """What users store. Its file and its pickle hold its description and nothing else."""

    FORMAT: ClassVar[str]

    @abc.abstractmethod
    def _describe(self) -> Description: ...

    @classmethod
    @abc.abstractmethod
    def _restore(cls, description: Description) -> Self:
        """Pickles name this method and its class, so neither can move."""

    def save(self, path: Destination) -> None:
        """Write a file for `lowdim.load`. It appears whole or not at all."""
        write(path, self._describe())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a file that `save` wrote. Nothing in it is executed."""
        with loading(path, cls.FORMAT) as description:
            return cls._restore(description)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restore, (self._describe(),)


def _write_array(member: IO[bytes], array: Any) -> None:
    if not isinstance(array, InBlocks):
        np.lib.format.write_array(member, array, allow_pickle=False)
        return
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(member, header)
    for block in array.blocks():
        member.write(np.ascontiguousarray(block).data)


def write(path: Destination, description: Description, always_npz: bool = False) -> None:
    arrays: Any = {
        name: each for name, each in description.items() if isinstance(each, np.ndarray | InBlocks)
    }
    fields = {name: each for name, each in description.items() if name not in arrays}
    text = json.dumps(fields, indent=2).encode() + b"\n"
    with replacing(path) as file:
        if arrays or always_npz:
            with zipfile.ZipFile(file, "w") as archive:
                for name, array in (
                    {"description": np.frombuffer(text, np.uint8)} | arrays
                ).items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        _write_array(member, array)
        else:
            file.write(text)


def require_room(archive: zipfile.ZipFile, skipping: Collection[str] = ()) -> None:
    """Refuse a .npz that would not fit once unpacked."""
    members = archive.infolist()
    size = sum(member.file_size for member in members if member.filename[:-4] not in skipping)
    require_memory(size, "unpacking it", "keep large arrays in .npy files")


def _parse(content: bytes, formats: Collection[str]) -> Description:
    if len(content) > LARGEST_DESCRIPTION:
        raise InputError("it is far larger than any description")
    try:
        description: Description = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not JSON, or is cut short ({error})") from error
    _require_format(description, formats)
    return description


def _require_format(description: Any, formats: Collection[str]) -> None:
    found = description.get("format") if isinstance(description, dict) else None
    if isinstance(found, str) and found in formats:
        return
    if isinstance(found, str) and found in _NOUNS:
        raise InputError(
            f"it holds {'' if found == CODES else 'a '}{found}; read it with lowdim.load"
        )
    raise InputError(f"it does not describe a {' or a '.join(formats)}")


@contextlib.contextmanager
def _whole() -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, OSError) as error:  # a damaged offset makes a seek fail
        raise InputError(f"it is not a whole file of lowdim's ({error})") from error


def _in_file(file: IO[bytes], archive: zipfile.ZipFile, name: str) -> InFile:
    """Check a member's checksum, and return where its values lie."""
    entry = archive.getinfo(name)
    with archive.open(entry) as member:
        np.lib.format.read_magic(member)
        shape, by_columns, dtype = np.lib.format.read_array_header_1_0(member)
        header = member.tell()
        while member.read(1 << 22):
            pass
    is_whole = header + math.prod(shape) * dtype.itemsize == entry.file_size
    if entry.compress_type != zipfile.ZIP_STORED or by_columns or not is_whole:
        raise InputError(f"its {name} is compressed or rearranged, so it cannot be mapped")
    file.seek(entry.header_offset + 26)  # where the member's own header gives two lengths
    offset = entry.header_offset + 30 + sum(struct.unpack("<HH", file.read(4))) + header
    own = open(os.dup(file.fileno()), "rb")  # noqa: SIM115
    return InFile(own, offset, shape, dtype)


def _read(path: PathLike, formats: Collection[str], skipping: Collection[str]) -> Description:
    with open(path, "rb") as file:
        if file.peek(2)[:2] != b"PK":
            if {CODES, ENCODER}.issuperset(formats):
                raise InputError("it is not a file of codes, or is cut short")
            return _parse(file.read(LARGEST_DESCRIPTION + 1), formats)
        with _whole():
            archive = np.load(file)
            require_room(archive.zip, [*skipping, _MAPPED])
            text = archive["description"].tobytes()
        description = _parse(text, formats)
        with _whole():
            names = set(archive) - {"description", *skipping}
            if _MAPPED in names:
                description[_MAPPED] = _in_file(file, archive.zip, f"{_MAPPED}.npy")
            return description | {name: archive[name] for name in names - {_MAPPED}}


def format_in(path: PathLike) -> str | None:
    """Return the format of a .npz that lowdim saved. Anything else, damaged or not, gives None."""
    if not os.path.isfile(path):
        return None
    try:
        with zipfile.ZipFile(path) as archive, archive.open("description.npy") as member:
            return str(_parse(np.lib.format.read_array(member).tobytes(), _NOUNS)["format"])
    except (*DAMAGE, OSError):
        return None


@contextlib.contextmanager
def loading(path: PathLike, *formats: str, skipping: Collection[str] = ()) -> Iterator[Description]:
    """Yield the description in a file of one of `formats`. Errors in using it name the file."""
    try:
        yield _read(path, formats, skipping)
    except (ValueError, TypeError, KeyError) as error:  # any field may hold anything
        what = f"{_NOUNS[formats[0]]} from " if len(formats) == 1 else ""
        raise InputError(f"cannot load {what}{path}: {error}") from error


def version_of(description: Any, expected: str, newest: int) -> int:
    """Return the version of a description in the `expected` format, if this lowdim reads it."""
    _require_format(description, [expected])
    version = description.get("version")
    if version not in range(1, newest + 1):
        raise InputError(
            f"it has format version {version!r} and this lowdim reads up to version {newest}; "
            "upgrade lowdim"
        )
    return int(version)


def require_fields(
    description: Description, fields: Collection[str], optional: Collection[str] = ()
) -> None:
    odd = (description.keys() ^ {"format", "version", *fields}) - set(optional)
    if odd:
        raise InputError(f"it has missing or unknown fields: {', '.join(sorted(odd))}")


def row_fields(name: str) -> list[str]:
    """The fields that rows of this name may take: one if dense, and three if sparse."""
    return [name, *(f"{name}_{part}" for part in _SPARSE_PARTS)]


def describe_rows(name: str, points: Any) -> Description:
    if isinstance(points, np.ndarray):
        return {name: np.asarray(points)}
    return {f"{name}_{part}": getattr(points, part) for part in _SPARSE_PARTS}


def restore_rows(description: Mapping[str, Any], name: str, width: int) -> Any:
    """Return the rows that `describe_rows` gave, not yet validated, or None if there are none."""
    if f"{name}_data" not in description:
        return description.get(name)
    data, indices, indptr = (description[f"{name}_{part}"] for part in _SPARSE_PARTS)
    return sparse.csr_array((data, indices, indptr), shape=(len(indptr) - 1, width))
