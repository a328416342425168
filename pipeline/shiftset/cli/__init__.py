"""The command line. It parses and prints, and imports the rest only when a command needs it."""

import atexit
import errno
import gc
import sys
from typing import Annotated

import typer

from shiftset.cli import manifests, own_model, workspace
from shiftset.io.console import console
from shiftset.io.errors import ShiftsetError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for commands in (workspace, own_model, manifests):
    app.add_typer(commands.app)


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"shiftset {version('shiftset')}")
        raise typer.Exit


@app.callback()
def shiftset(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    """Build OOD and domain-shift benchmarks from labelled photos, and score detectors on them."""


def main() -> None:
    gc.set_threshold(200_000)  # the collector otherwise takes a tenth of the time that imports do
    atexit.register(gc.freeze)
    try:
        app(prog_name="shiftset")
    except ShiftsetError as error:
        _fail(str(error))
    except MemoryError:
        _fail("Memory has run out. Close other programs and run the command again; finished work is kept.")
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cure = "The disk is full: free some space" if full else "Mend that"
        _fail(f"{error}. {cure} and run the command again; finished work is kept.")


def _fail(message: str) -> None:
    console.print(f"Error: {message}", style="red")
    sys.exit(1)
