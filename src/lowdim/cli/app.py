"""The `lowdim` command, and its exit statuses."""

import atexit
import gc
import sys
import warnings
from typing import Annotated

import typer

import lowdim
from lowdim.cli import apply, check, cluster, demo, neighbors, plan, reduce, terminal

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (demo, plan, reduce, apply, check, neighbors, cluster):
    app.command()(getattr(module, module.__name__.rpartition(".")[2]))


def _show_version(asked: bool) -> None:
    if asked:
        print(lowdim.__version__)
        raise typer.Exit


@app.callback()
def _(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Shrink high-dimensional points and keep every pairwise distance.

    Exit status: 0 done, 1 the distances do not hold, 2 bad input or usage, 130 interrupted.
    """


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


def main(arguments: list[str] | None = None) -> None:
    if (
        arguments is None
    ):  # the process is ours: collecting while importing takes a fifth of a start
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    warnings.showwarning = lambda message, *_, **__: terminal.say(f"Warning: {message}")
    try:
        app(arguments, prog_name="lowdim")
    except (ValueError, TypeError, OSError, MemoryError, ModuleNotFoundError) as error:
        terminal.say(f"Error: {_cause(error)}")
        sys.exit(1 if isinstance(error, lowdim.DistortionError) else 2)
