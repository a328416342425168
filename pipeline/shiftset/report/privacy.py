"""Keeping this machine's folders out of the page that is passed on."""

import re
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any

from markupsafe import Markup


def without_folders(params: dict[str, Any]) -> Callable[[Any], Any]:
    """A function that cuts each absolute path among the parameters down to its last name, wherever it is quoted."""
    paths = sorted(set(_absolute_paths(list(params.values()))), key=len, reverse=True)
    pattern = re.compile("|".join(map(re.escape, paths)))

    def shortened(value: Any) -> Any:
        if not paths or isinstance(value, Markup) or not isinstance(value, str | list):
            return value
        return pattern.sub(lambda path: PurePath(path[0]).name, str(value))

    return shortened


def _absolute_paths(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for each in value:
            yield from _absolute_paths(each)
    elif isinstance(value, str) and PurePath(path := value.removeprefix("local-dir:")).is_absolute():
        yield path
