"""Bringing a user's YAML documents into line with a later template, with their comments in place."""

from collections.abc import Iterator, Mapping
from typing import Any

from ruamel.yaml.error import CommentMark
from ruamel.yaml.tokens import CommentToken

ABSENT: Any = object()
AFTER_VALUE = 2  # where ruamel.yaml keeps, for a key, the rest of its line and any comment lines below


def carry_edits(base: Any, edited: Any, new: Any, where: str = "") -> Iterator[tuple[str, bool]]:
    """Make in `new` the changes that led from `base` to `edited`. Yield each one's key, and whether it could be made.

    It cannot where `new` has changed the same value.
    """
    for key in dict.fromkeys([*edited, *base]):
        was, wanted, now = (document.get(key, ABSENT) for document in (base, edited, new))
        if wanted in (was, now):
            continue
        if all(isinstance(value, Mapping) for value in (was, wanted, now)):
            yield from carry_edits(was, wanted, now, f"{where}{key}.")
            continue
        if now == was and wanted is ABSENT:
            del new[key]
        elif now == was:
            new[key] = wanted
        elif all(isinstance(value, list) for value in (was, wanted, now)) and all(item in wanted for item in was):
            now.extend(item for item in wanted if item not in was and item not in now)
        else:
            yield f"{where}{key}", False
            continue
        yield f"{where}{key}", True


def fill(document: Any, template: Any, where: str = "") -> Iterator[str]:
    """Add the template's keys that `document` lacks, each after the key that it follows there. Yield their names."""
    previous = None
    for key, value in template.items():
        if key not in document:
            _insert(document, key, template, previous, gap=not where)
            yield f"{where}{key}"
        elif isinstance(value, Mapping) and document[key] is None:  # a heading with nothing below it
            document[key] = value
            yield from (f"{where}{key}.{name}" for name in value)
        elif isinstance(value, Mapping) and isinstance(document[key], Mapping):
            yield from fill(document[key], value, f"{where}{key}.")
        previous = key


def _insert(document: Any, key: str, template: Any, previous: str | None, gap: bool) -> None:
    document.insert(0 if previous is None else list(document).index(previous) + 1, key, template[key])
    if document.fa.flow_style():
        return
    if key in template.ca.items:
        document.ca.items[key] = list(template.ca.items[key])
    # The lines below the previous key belong to what follows, so they move down.
    below = "" if previous is None else _swap_lines_below(document, previous, "\n" if gap else "")
    _swap_lines_below(document, key, below)


def _swap_lines_below(mapping: Any, key: str, lines: str) -> str:
    """Replace the blank lines and comment lines that follow a key's value, and return those that were there."""
    while isinstance(value := mapping[key], Mapping | list) and value and not _is_inline(value):
        if isinstance(value, list):
            return ""
        mapping = value
        key = list(value)[-1]
    comments = mapping.ca.items.setdefault(key, [None] * 4)
    token = comments[AFTER_VALUE] or CommentToken("\n", CommentMark(0))
    own_line, _, below = token.value.partition("\n")
    comments[AFTER_VALUE] = CommentToken(f"{own_line}\n{lines}", token.start_mark) if own_line or lines else None
    return below


def _is_inline(value: Any) -> bool:
    return not hasattr(value, "fa") or bool(value.fa.flow_style())
