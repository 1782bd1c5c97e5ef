"""What a user can say about a file."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from lowdim.errors import InputError
from lowdim.runtime import scalars

Selection: TypeAlias = str | int | Sequence[str | int] | None
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Options:
    """The arguments of `lowdim.read`, and what the caller knows."""

    ids: Selection = None
    drop: Selection = None
    features: Selection = None
    transpose: bool = False
    dataset: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    quotes: bool | None = None
    skip: int = 0
    encoding: str = "utf-8"
    first_index: int | None = None
    expected_columns: tuple[str, ...] | None = None  # those of the map that the file is for
    expected_width: int | None = None
    expected_first_index: int | None = None
    scratch: Path | None = None
    map: Callable[..., Iterable[Any]] = map  # a cluster has its own

    @property
    def selects(self) -> bool:
        return any(each is not None for each in (self.ids, self.drop, self.features))


def checked_options(**given: Any) -> Options:
    options = Options(**given)
    delimiter = _DELIMITER_NAMES.get(options.delimiter or "", options.delimiter)
    if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
        raise InputError(f"delimiter must be one character, tab or space; got {delimiter!r}")
    if options.decimal is not None:
        scalars.choice("decimal", options.decimal, (".", ","))
    if options.first_index is not None:
        scalars.integer("first_index", options.first_index, 0, 1)
    try:
        "".encode(options.encoding)
    except LookupError as error:
        raise InputError(f"encoding must be the name of one, got {options.encoding!r}") from error
    skip = scalars.integer("skip", options.skip, 0)
    return dataclasses.replace(options, delimiter=delimiter, skip=skip)
