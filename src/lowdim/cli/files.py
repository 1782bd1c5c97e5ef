"""A command's files: every reason why a result could not be kept is found before the work."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from lowdim.cli.options import Layout
from lowdim.errors import InputError
from lowdim.runtime.files import replacing

if TYPE_CHECKING:
    from lowdim.formats.table import Table


def _same(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()


class Files:
    def __init__(
        self,
        inputs: Sequence[Path | None],
        outputs: Sequence[Path | None],
        force: bool,
        folder: Path | None = None,
    ) -> None:
        """`folder` is an output that workers write as many files."""
        given = [path for path in inputs if path is not None]
        self._inputs = [Path("/dev/stdin") if path == Path("-") else path for path in given]
        self.outputs, self._force = [path for path in outputs if path is not None], force
        self._folder, every = folder, [*filter(None, [folder]), *self.outputs]
        if given.count(Path("-")) > 1:
            raise InputError("only one input can come from standard input")
        for position, path in enumerate(every):
            if any(_same(path, other) for other in every[:position]):
                raise InputError(f"{path} is named for two outputs; give each its own name")
            self.check(path)

    def check(self, path: Path) -> None:
        folder = path.resolve().parent
        if any(_same(path, source) for source in self._inputs):
            raise InputError(f"{path} is also an input; choose another name for the output")
        if any(source.resolve() in path.resolve().parents for source in self._inputs):
            raise InputError(f"{path} is inside an input; choose another folder for the output")
        if any(path.resolve() in source.resolve().parents for source in self._inputs):
            raise InputError(f"{path} holds an input; choose another name for the output")
        if self._folder is not None and self._folder.resolve() in path.resolve().parents:
            raise InputError(f"{path} is inside {self._folder}, which will be replaced")
        if path.exists() and not path.is_file() and path != self._folder:
            raise InputError(f"{path} is not a regular file; give the name of a file to write")
        if path.exists() and not self._force:
            raise InputError(f"{path} exists; add --force to replace it")
        if path.is_file() and not os.access(path, os.W_OK):
            raise InputError(f"cannot replace {path}: it is read-only")
        if not folder.is_dir():
            raise InputError(f"cannot write {path}: its folder does not exist")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise InputError(f"cannot write {path}: its folder is not writable")

    def read(self, path: Path, layout: Layout, **known: Any) -> "Table":
        """Open an input. Temporary files go beside the output, as /tmp may be held in memory."""
        from lowdim.formats.options import checked_options
        from lowdim.formats.reading import open_table

        scratch = self.outputs[0].resolve().parent if self.outputs else None
        table = open_table(path, checked_options(**layout, **known, scratch=scratch))
        if table.is_vector and not known:  # only a map's or an index's width makes it a row
            raise InputError(f"{path} must have a row for each point, but is one vector")
        return table

    @contextlib.contextmanager
    def writing(self) -> Iterator[dict[Path, BinaryIO]]:
        """Yield a file for each output. They take their names only when all are complete."""
        with contextlib.ExitStack() as stack:
            files = {path: stack.enter_context(replacing(path)) for path in self.outputs}
            yield files
            for path, file in files.items():
                file.flush()
                os.fsync(file.fileno())
                self.check(path)  # another program may have made it since

    def wrote(self) -> str:
        return f"Wrote {', '.join(map(str, filter(None, [self._folder, *self.outputs])))}."


def about(table: "Table") -> dict[str, Any]:
    """What was read, for JSON."""
    labels = table.carried.names if table.carried else ()
    return {
        "shape": table.shape,
        "labels": labels,
        "left_out": table.left_out,
        "notes": table.notes,
    }
