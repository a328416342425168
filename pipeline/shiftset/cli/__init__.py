"""The command line. It parses and prints, and imports the rest only when a command needs it."""

import atexit
import errno
import gc
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from shiftset.cli import manifests, own_model, workspace
from shiftset.io.console import console
from shiftset.io.errors import ShiftsetError

PURPOSES = {
    "Build a benchmark": ("demo", "init", "run", "review", "methods", "splits"),
    "Check and guard a model": ("check", "filter", "collect"),
    "Receive manifests": ("verify", "score", "diff", "export"),
}
STAGES = "Run a single stage, without DVC"  # all other commands


class ByPurpose(TyperGroup):
    """Lists the commands by what people come to do. Typer's own panels would make `--help` slow."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        grouped = {name for names in PURPOSES.values() for name in names}
        stages = [name for name, command in self.commands.items() if name not in grouped and not command.hidden]
        width = max(map(len, self.commands))
        for title, names in [*PURPOSES.items(), (STAGES, stages)]:
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), self.commands[name].get_short_help_str(200)) for name in names])


app = typer.Typer(
    cls=ByPurpose, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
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
    """Build OOD and domain-shift benchmarks from labelled photos, and score detectors on them.

    Start with `shiftset demo`. `shiftset COMMAND --help` lists a command's options.
    """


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
