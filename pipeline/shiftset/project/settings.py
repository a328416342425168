"""Reading params.yaml, applying `--set`, and saving it with its comments."""

import json
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from functools import lru_cache
from io import StringIO
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, CommentedMap, CommentedSeq, YAMLError

from shiftset.io.errors import ShiftsetError, suggest
from shiftset.params import Params

PATHS = ("source.path", "source.root", "embed.cache", "split.extends")


def _yaml() -> YAML:
    yaml = YAML()
    yaml.width = 4096
    yaml.representer.add_representer(type(None), lambda r, _: r.represent_scalar("tag:yaml.org,2002:null", "null"))
    return yaml


def template(name: str) -> str:
    """The text of dvc.yaml or params.yaml. The wheel holds a copy; an editable install uses the repository's."""
    shipped = Path(__file__).with_name("template") / f"{name}.in"
    return read_text(shipped if shipped.exists() else Path(__file__).parents[3] / name)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise ShiftsetError(f"{path} is not valid YAML in UTF-8, which DVC needs. Save it as UTF-8.") from error


def read_yaml(path: Path, comments: bool = False) -> Any:
    return parse_yaml(read_text(path), path, comments)


def parse_yaml(text: str, path: Path | str = "The template", comments: bool = False) -> Any:
    try:
        document = _yaml().load(text) if comments else deepcopy(_plain_document(text))
    except YAMLError as error:
        raise ShiftsetError(f"{path} is not valid YAML in UTF-8. Mend it here:\n{error}") from error
    if not isinstance(document, Mapping):
        raise ShiftsetError(f"{path} must hold `key: value` lines. `shiftset init` in a new folder writes an example.")
    return document


@lru_cache(maxsize=8)
def _plain_document(text: str) -> Any:
    """Every stage reads the same two files, and parsing is slow."""
    return YAML(typ="safe", pure=True).load(text)


def dump(document: Any, indent_lists: bool = False) -> str:
    yaml, text = _yaml(), StringIO()
    if indent_lists:
        yaml.indent(sequence=4, offset=2)
    yaml.dump(document, text)
    return text.getvalue()


def parse(assignments: Sequence[str]) -> dict[str, Any]:
    """Turn `key=value` arguments into a mapping. Values are YAML; paths and patterns are taken as they are typed."""
    changes = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise ShiftsetError(f"--set takes key=value, such as cluster.n_clusters=8, not {assignment!r}.")
        is_path = key in PATHS or key.startswith("source.extra_ood.")
        is_pattern = key.startswith("source.columns.") and not text.startswith(("'", '"'))
        try:
            changes[key] = text if (is_path or is_pattern) and text != "null" else _yaml().load(text)
        except YAMLError as error:
            raise ShiftsetError(f"--set {key}: {text!r} is not a YAML value. Put text in quotes.") from error
    return changes


def load(path: Path, changes: Mapping[str, Any] | None = None) -> Params:
    return validate(change(read_yaml(path), changes or {}))


def as_changes(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys and plain values, as `--set` gives them. A whole section may also be given as a mapping."""
    if not isinstance(chosen, Mapping):
        raise ShiftsetError("The settings must be a mapping, such as {'cluster.n_clusters': 8}.")
    changes: dict[str, Any] = {}
    for key, value in json.loads(json.dumps(dict(chosen), default=_plain)).items():
        if isinstance(value, dict) and "." not in key:
            changes |= {f"{key}.{name}": inner for name, inner in value.items()}
        else:
            changes[key] = value
    return changes


def _plain(value: Any) -> Any:
    """What JSON lacks: NumPy's and pandas' values, sets and paths."""
    if isinstance(value, set | frozenset):
        return sorted(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def change(document: Any, changes: Mapping[str, Any]) -> Any:
    for key, value in changes.items():
        *sections, last = key.split(".")
        node = document
        for section in sections:
            if not isinstance(node.get(section), Mapping):
                node[section] = type(node)()
            node = node[section]
        node[last] = _as_saved(value)
        if comments := getattr(node, "ca", None) and node.ca.items.get(last):
            comments[3] = None  # what stood above a block's first item; ruamel.yaml would join two later lines over it
    return document


def _as_saved(value: Any) -> Any:
    """A list goes on one line. A section gets a line for each key, where a colon in a value is safe for any reader."""
    if isinstance(value, Mapping):
        return CommentedMap({key: _as_saved(item) for key, item in value.items()})
    if not isinstance(value, list):
        return value
    items = CommentedSeq(value)
    items.fa.set_flow_style()
    return items


def validate(document: Any) -> Params:
    try:
        return Params.model_validate(document)
    except ValidationError as error:
        problems = "\n".join(f"  {_explain(problem)}" for problem in error.errors())
        raise ShiftsetError(f"Invalid parameters; mend params.yaml or --set:\n{problems}") from error


def _explain(problem: Any) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"{key} is not a parameter. {suggest(key, _keys(Params().model_dump()))}"
    got = "" if isinstance(problem["input"], Mapping) else f" (got {problem['input']!r})"
    return f"{key}: {problem['msg'].removeprefix('Value error, ')}{got}"


def _keys(values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in values.items():
        yield prefix + key
        if isinstance(value, Mapping):
            yield from _keys(value, f"{prefix}{key}.")
