"""Parquet folders and Zarr stores, read and written by a Dask cluster's workers."""

import contextlib
import dataclasses
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from lowdim.errors import InputError
from lowdim.formats import arrays, parquet, writing
from lowdim.formats.errors import library, reading
from lowdim.formats.options import Options
from lowdim.formats.reading import is_zarr
from lowdim.rows import base
from lowdim.rows.door import as_rows
from lowdim.rows.memory import MemoryRows
from lowdim.rows.points import Array
from lowdim.runtime.blocks import round_up
from lowdim.runtime.files import replacing

dask, dask_array = library("dask", "dask"), library("dask.array", "dask")


def _read_group(decoder: parquet.Decoder, file: Path, group: int) -> Array:
    with reading(f"row group {group} of {file}"):
        return np.concatenate(list(decoder.blocks([file], [group])))


def _write_group(
    images: Array, decoder: parquet.Decoder, place: tuple[Path, int], path: Path, style: Any
) -> None:
    names, options = style
    batches = list(decoder.label_batches([place[0]], [place[1]])) if decoder.labels else []
    labels = [pa.chunked_array(column) for column in zip(*batches, strict=True)]
    with replacing(path) as file:  # a task that is run again leaves one whole part
        part = writing.arrow_table(images, labels, names, decoder.is_list)
        pyarrow.parquet.write_table(part, file, **options)


class ParquetJob:
    """Has a block of `rows` for each row group."""

    def __init__(self, path: Path, options: Options) -> None:
        self.table, self._decoder, files = parquet.open_table(path, options)
        sizes: dict[tuple[Path, int], int] = {}
        for file in files:
            metadata = parquet.open_file(file).metadata
            sizes |= {
                (file, at): metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)
            }
        self._places = [place for place, size in sizes.items() if size]
        self._shared = dask.delayed(self._decoder, traverse=False)
        blocks = [
            dask_array.from_delayed(
                dask.delayed(_read_group)(self._shared, *place),
                (sizes[place], self.table.shape[1]),
                self.table.dtype,
            )
            for place in self._places
        ]
        self.rows = as_rows(dask_array.concatenate(blocks))
        self.rows.columns = self.table.columns

    def store(self, images: Any, folder: Path) -> None:
        names = writing.parquet_names(self.table.wrap(MemoryRows(np.empty((1, images.shape[1])))))
        style = dask.delayed((names, writing.parquet_options(self.table, names)), traverse=False)
        digits, write = len(str(len(self._places))), dask.delayed(_write_group)
        dask.compute(
            [
                write(block, self._shared, place, folder / f"part.{at:0{digits}}.parquet", style)
                for at, (block, place) in enumerate(
                    zip(images.to_delayed().ravel(), self._places, strict=True)
                )
            ]
        )


@dataclasses.dataclass
class _ZarrTarget:
    array: Any
    folder: Path

    def __setitem__(self, region: Any, block: Array) -> None:
        self.array[region] = block
        if not (self.folder / "zarr.json").exists():  # Zarr has made the folder anew
            shutil.rmtree(self.folder, ignore_errors=True)
            raise FileNotFoundError(f"a worker cannot see {self.folder.parent}, or the job ended")


class ZarrJob:
    def __init__(self, path: Path, options: Options) -> None:
        if options.selects:
            raise InputError("columns of a Zarr store cannot be chosen on a cluster")
        self.table, array = arrays.read_zarr(path, options), arrays.open_zarr(path, options)
        (down, across), itemsize = array.chunks, array.dtype.itemsize
        # Whole stored chunks, and enough of them that a task is worth scheduling.
        width = round_up(base.height(down * itemsize), across)
        height = round_up(base.height(min(width, array.shape[1]) * itemsize), down)
        self.rows = as_rows(dask_array.from_zarr(array, chunks=(height, width)))

    def store(self, images: Any, folder: Path) -> None:
        shape, chunks, zarr = images.shape, images.chunksize, library("zarr", "dask")
        target = zarr.create_array(
            folder, shape=shape, chunks=chunks, dtype=images.dtype, compressors=None, zarr_format=3
        )
        dask_array.store(images, _ZarrTarget(target, folder), lock=False)


def open_job(path: Path, output: Path, options: Options) -> ParquetJob | ZarrJob:
    """Open the input, after making sure that `output` may be replaced by a folder of its kind."""
    if options.transpose:
        raise InputError("--transpose does not run on a cluster")
    if output.exists() and not is_zarr(output):
        parts = [each for each in output.rglob("*") if each.is_file() and each.name[0] not in "._"]
        if not output.is_dir() or any(part.suffix not in parquet.SUFFIXES for part in parts):
            raise InputError(
                f"{output} is not a Parquet folder or a Zarr store, so it is not replaced"
            )
    kind = ".zarr" if is_zarr(path) else ".parquet"
    if output.suffix not in ("", kind):
        raise InputError(f"a cluster writes what it reads; end {output} in {kind}")
    with reading(str(path)):
        return (ZarrJob if kind == ".zarr" else ParquetJob)(path.resolve(strict=True), options)


@contextlib.contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yield a folder that takes the place of `path` only if the block ends without an error."""
    target = path.resolve()
    partial, old, abandoned = (
        target.with_name(f".{secrets.token_hex(8)}.{end}") for end in ("partial", "old", "partial")
    )
    partial.mkdir()
    try:
        yield partial
        if target.exists():
            target.rename(old)
        partial.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        with contextlib.suppress(OSError):  # out of the reach of tasks that are still running
            partial.rename(abandoned)
        for leftover in (partial, abandoned, old):
            shutil.rmtree(leftover, ignore_errors=True)


@contextlib.contextmanager
def connected(address: str) -> Iterator[None]:
    distributed = library("distributed", "dask")
    try:
        client = distributed.Client(address)
    except OSError as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}") from error
    try:
        with client:
            if not client.nthreads():
                raise InputError(f"the scheduler at {address} has no workers; start `dask worker`")
            yield
    except distributed.KilledWorker as error:
        raise InputError(f"workers kept dying, perhaps for lack of memory: {error}") from error
