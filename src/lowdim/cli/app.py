"""The `lowdim` command, and its exit statuses."""

import atexit
import functools
import gc
import traceback
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer

import lowdim
from lowdim.cli import apply, check, cluster, compress, demo, neighbors, plan, reduce, terminal
from lowdim.errors import InputError, InputTypeError, MissingExtraError

_USERS_ERRORS = InputError, InputTypeError, MissingExtraError, OSError, MemoryError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


def _with_status(command: Callable[..., None]) -> Callable[..., None]:
    """Turn errors into exit statuses before Typer does: it takes any EOFError for a Ctrl-D."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        try:
            command(**given)
        except (typer.Exit, BrokenPipeError):
            raise
        except (lowdim.DistortionError, *_USERS_ERRORS) as error:
            terminal.say(f"Error: {_cause(error)}")
            raise typer.Exit(1 if isinstance(error, lowdim.DistortionError) else 2) from error
        except Exception as error:
            terminal.say(traceback.format_exc())
            terminal.say(f"Internal error: this is a fault in lowdim {lowdim.__version__}.")
            raise typer.Exit(3) from error

    return run


for module in (demo, plan, reduce, apply, check, compress, neighbors, cluster):
    app.command()(_with_status(getattr(module, module.__name__.rpartition(".")[2])))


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

    Exit status: 0 done, 1 the distances do not hold, 2 bad input or usage, 3 a fault in lowdim,
    130 interrupted.
    """


def main(arguments: list[str] | None = None) -> None:
    if (
        arguments is None
    ):  # the process is ours: collecting while importing takes a fifth of a start
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    warnings.showwarning = lambda message, *_, **__: terminal.say(f"Warning: {message}")
    app(arguments, prog_name="lowdim")
