"""Results on standard output; progress and messages on standard error."""

import contextlib
import dataclasses
import json
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

_DERIVED = (
    "reduces",
    "distortion",
    "worst_pair",
)  # properties that belong in JSON beside the fields


def _plain(value: Any) -> Any:
    """Return `value` as strict JSON can hold it; infinity becomes null."""
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.repr]
        value = {name: getattr(value, name) for name in [*names, *_DERIVED] if hasattr(value, name)}
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _printable(text: str) -> str:
    """Escape what the terminal cannot show, and control characters, which could drive it."""
    shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def show(text: str, as_json: bool, result: Any, **extra: Any) -> None:
    print(json.dumps(_plain(result) | _plain(extra), indent=2) if as_json else _printable(text))


def say(message: str) -> None:
    print(_printable(message), file=sys.stderr)


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None] | None]:
    """Yield a progress callback that draws a bar, if a person is watching."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task, current = bar.add_task("starting", total=None), ""

        def update(stage: str, share: float) -> None:
            nonlocal current
            if stage != current:
                current = stage
                bar.reset(task, description=stage, total=1)
            bar.update(task, completed=share)

        yield update
