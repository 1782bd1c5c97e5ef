"""Parquet folders and Zarr stores, read and written by a Dask cluster's workers."""

import contextlib
import dataclasses
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet
from scipy import sparse

from lowdim.errors import InputError
from lowdim.formats import containers, parquet, writing
from lowdim.formats.columnar import Decoder, Part
from lowdim.formats.errors import library, reading
from lowdim.formats.folders import files_in, is_zarr
from lowdim.formats.options import Options
from lowdim.formats.reading import refuse_table_formats
from lowdim.formats.table import Labels
from lowdim.rows import base
from lowdim.rows.door import as_rows
from lowdim.rows.memory import MemoryRows
from lowdim.rows.points import Array, stacked
from lowdim.runtime.blocks import round_up
from lowdim.runtime.files import replacing

_PARQUET = (".parquet", ".pq", ".parq")
dask, dask_array = library("dask", "dask"), library("dask.array", "dask")


def _read_part(decoder: Decoder, part: Part, top: int, name: str) -> Any:
    with reading(name):
        return stacked(list(decoder.blocks([part], top)))


def _write_part(images: Array, decoder: Decoder, part: Part, path: Path, style: Any) -> None:
    names, options = style
    carried = Labels(tuple(decoder.labels.names), lambda: decoder.label_batches([part]))
    labels = list(carried.columns().values()) if carried.names else []
    with replacing(path) as file:  # a task that is run again leaves one whole part
        table = writing.arrow_table(images, labels, names, decoder.is_list)
        pyarrow.parquet.write_table(table, file, **options)


def _opaque(value: Any) -> Any:
    return dask.delayed(value, traverse=False)


def _map_on_workers(function: Any, items: list[Any]) -> Any:
    return dask.compute(*(dask.delayed(function)(_opaque(item)) for item in items))


class ParquetJob:
    """Has a block of `rows` for each row group."""

    def __init__(self, path: Path, options: Options) -> None:
        options = dataclasses.replace(options, map=_map_on_workers)
        self.table, decoder, parts = parquet.open_parquet(path, options)
        self._decoder, self._parts = (
            _opaque(decoder),
            [_opaque(part._replace(schemas=[])) for part in parts],
        )
        empty, blocks, top = np.empty((0, 0), self.table.dtype), [], 0
        meta = sparse.csr_array(empty) if self.table.is_sparse else empty
        for part, opaque in zip(parts, self._parts, strict=True):
            block = dask.delayed(_read_part)(self._decoder, opaque, top, str(path))
            blocks.append(dask_array.from_delayed(block, (part.rows, self.table.width), meta=meta))
            top += part.rows
        self.rows = as_rows(dask_array.concatenate(blocks))
        self.rows.columns = self.table.columns

    def store(self, images: Any, folder: Path) -> None:
        names = writing.parquet_names(self.table.wrap(MemoryRows(np.empty((1, images.shape[1])))))
        style = _opaque((names, writing.parquet_options(self.table, names)))
        digits, write = len(str(len(self._parts))), dask.delayed(_write_part)
        paths = (folder / f"part.{at:0{digits}}.parquet" for at in range(len(self._parts)))
        tasks = zip(images.to_delayed().ravel(), self._parts, paths, strict=True)
        dask.compute(
            [write(block, self._decoder, part, path, style) for block, part, path in tasks]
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
        self.table = containers.read_zarr(path, options)
        array = containers.choose(containers.open_zarr(path), options)[1]
        if self.table.is_sparse:
            raise InputError("a sparse Zarr store is not read on a cluster; leave out --scheduler")
        self.table.carried = None  # the output has no place for them
        (down, across), itemsize = array.chunks, array.dtype.itemsize
        # Whole stored chunks, and enough of them that a task is worth scheduling.
        width = round_up(base.height(down * itemsize), across)
        height = round_up(base.height(min(width, array.shape[1]) * itemsize), down)
        self.rows = as_rows(dask_array.from_zarr(array, chunks=(height, width)))
        self.rows.columns = self.table.columns

    def store(self, images: Any, folder: Path) -> None:
        shape, chunks, zarr = images.shape, images.chunksize, library("zarr", "dask")
        target = zarr.create_array(
            folder, shape=shape, chunks=chunks, dtype=images.dtype, compressors=None, zarr_format=3
        )
        dask_array.store(images, _ZarrTarget(target, folder), lock=False)


def require_replaceable(path: Path, output: Path) -> None:
    """Make sure that `output` may be replaced by a folder of the input's kind."""
    is_ours = output.is_dir() and all(part.suffix in _PARQUET for part in files_in(output))
    if output.exists() and not (is_ours or is_zarr(output)):
        raise InputError(f"{output} is not a Parquet folder or a Zarr store, so it is not replaced")
    kind = ".zarr" if is_zarr(path) else ".parquet"
    if output.suffix not in ("", kind):
        raise InputError(f"a cluster writes what it reads; end {output} in {kind}")


def open_job(path: Path, options: Options) -> ParquetJob | ZarrJob:
    if options.transpose:
        raise InputError("--transpose does not run on a cluster")
    with reading(str(path)):
        refuse_table_formats(path)
        return (ZarrJob if is_zarr(path) else ParquetJob)(path.resolve(strict=True), options)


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
