"""The error that users see, and helpers for wording it."""

from collections.abc import Iterable
from difflib import get_close_matches


class ShiftsetError(Exception):
    """A problem that the user can mend. The message names the cause and the cure."""


def some(items: Iterable[object], limit: int = 5) -> str:
    """List the first few items and count the rest."""
    names = [str(item) for item in items]
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def suggest(typed: str, known: Iterable[str]) -> str:
    """Offer the nearest known name, or else the choices."""
    names = {name.casefold(): name for name in known if name}
    if close := get_close_matches(typed.casefold(), names, n=1):
        return f"Did you mean {names[close[0]]}?"
    return f"Choose from {some(sorted(names.values()), 12)}." if names else "There is nothing to choose from."


def choose(typed: str, known: Iterable[str], what: str) -> str:
    """Return the known name that `typed` spells, in any letter case."""
    names = list(known)
    if typed in names:
        return typed
    for name in names:
        if name.casefold() == typed.strip().casefold():
            return name
    raise ShiftsetError(f"There is no {what} called {typed!r}. {suggest(typed, names)}")
