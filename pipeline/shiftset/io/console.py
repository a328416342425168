"""Messages, small tables and progress bars. They go to standard error and show text as it is."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
LOG_EVERY = 15.0  # seconds between progress lines where there is no terminal


def say(text: str) -> None:
    console.print(text)


def warn(text: str) -> None:
    console.print(f"Warning: {text}", style="yellow")


def aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """A table's lines. `sides` has `<` or `>` for each column. No cell is wrapped or cut, so a log can be searched."""
    cells = [[" ".join(cell.split()) for cell in row] for row in rows]  # a name may hold a tab or a line break
    widths = [max(map(cell_len, column)) for column in zip(*cells)]

    def padded(cell: str, width: int, side: str) -> str:
        room = " " * (width - cell_len(cell))
        return cell + room if side == "<" else room + cell

    return ["  ".join(map(padded, row, widths, sides)).rstrip() for row in cells]


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def shown_path(path: Path) -> str:
    """From the current folder, if it is in there."""
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


@contextmanager
def progress(what: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished work, and show the time left."""
    if console.is_jupyter:  # rich's bar needs a widget there, which many notebooks lack
        from tqdm import tqdm

        with tqdm(desc=what, total=total, initial=done) as plain_bar:
            yield plain_bar.update
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(what, total=total, completed=done)
        logged = time.monotonic()

        def advance(amount: int) -> None:
            nonlocal logged
            bar.advance(task, amount)
            if not console.is_terminal and time.monotonic() - logged > LOG_EVERY:
                logged = time.monotonic()
                state = bar.tasks[0]
                left = timedelta(seconds=state.time_remaining) if state.time_remaining is not None else "some time"
                say(f"{what}: {state.completed:,.0f} of {total:,}, {left} left")

        yield advance
