"""Which of a table's columns name the photos, the labels and the groups. Where several could, the user is asked."""

import re
from pathlib import Path

import pandas as pd

from shiftset.corpus.sources.details import detail_roles
from shiftset.corpus.sources.names import one_spelling, rank_roles, without_missing
from shiftset.corpus.sources.records import Readings, ask, examples
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.tables import PATH_HEADINGS, PHOTO_NAME
from shiftset.schema.taxonomy import RANKS, finest_taxon

ID_HEADINGS = ("image_name", "image_id", "imageid", "img_id", "photo_id", "isic_id", "id_code", "id")
NAMING_HEADINGS = (*PATH_HEADINGS, "file", "img", "photo", *ID_HEADINGS)
FOLDER_HEADINGS = ("relativepath", "relative_path", "folder", "subfolder", "directory")
LABEL_HEADINGS = ("class_name", "label_name", "label", "category")  # best first
LABEL_LIKE = re.compile(
    r"(?:(?:true|gt|finding|fine|coarse|primary|super|sub)_?)?"
    r"(?:labels?|class(?:es)?|category|target|diagnosis|dx|disease|breed|choice|tags?|synset|wnid)"
    r"(?:_?(?:name|id|idx|index|code))?"
)
BEINGS = "patient|subject|participant|donor|individual|identity|lesion|specimen|video|slide|session|encounter"
NUMBERED_BEINGS = f"{BEINGS}|person|animal|case|study|exam|series|clip|track|plant|tree|product|item|object|event|visit"
INDIVIDUAL = rf"(?:{BEINGS})(?:_?name)?|(?:{NUMBERED_BEINGS})_?(?:id|uid|no|nr|number|code)"
OTHER_FACTS = (
    "width|height|size|box|area|score|conf|year|month|day|date|time|hour|fold|split|frame|taxon|species|common"
    "|scientific|vernacular|class|label|categ|note|comment|descr|text|url|licen|site|camera|station|deployment"
    "|location|country|breed|kind|type|price|cost|weight|length|rating|grade|temperature"
)
NO_INDIVIDUAL = re.compile(  # `eventdate` is none, while `candidate_id` may be one
    rf"(?:^|_)(?:{OTHER_FACTS})|(?:{OTHER_FACTS})(?!.*_id$)|(?:^|_)(?:age|[xywh]\d?|count|n|at)(?:_|$)|m(?:in|ax)$"
    rf"|^(?:{'|'.join(RANKS)})$"
)
MOSTLY = 0.8  # of the rows
SLIPS = 0.05  # the share of a one-hot column's cells that may hold something else
MIN_GROUPS = 10  # a column with fewer values may as well name surroundings
OFFERED = 8  # readings in one question


def path_roles(table: pd.DataFrame, file: Path) -> dict[str, str]:
    """By their headings, and else by their cells. A column of folders goes before bare file names."""
    files = [name for name in table if table[name].head(200).str.contains(PHOTO_NAME).mean() > 0.5]
    local = [name for name in files if not table[name].str.contains("://").any() and "mask" not in name]
    usual = [name for name in NAMING_HEADINGS if name in table]
    named = [name for name in usual if name in local or name == "path"]
    candidates = named[:1] or local or usual[:1] or files
    if len(candidates) != 1:
        candidates = candidates or sorted(table, key=lambda name: -table[name].nunique())[:3]
        readings = {_does(table[name]): {"columns.path": name} for name in candidates}
        raise ask(f"Which column of {file} names the photos? It has {some(table.columns, 12)}.", readings)
    is_bare = candidates != ["path"] and not table[candidates[0]].str.contains(r"[/\\]").any()
    folders = [name for name in FOLDER_HEADINGS if name in table and is_bare]
    return {candidates[0]: "path"} | dict.fromkeys(folders[:1], "folder")


def label_roles(table: pd.DataFrame, file: Path, others: list[str]) -> tuple[dict[str, str], list[str]]:
    """The ranks, one column of labels, or a column for each class. `others` are the headings of details."""
    roles, facts = rank_roles(table)
    usual = [name for name in LABEL_HEADINGS if name in table]
    alike = [name for name in table if LABEL_LIKE.fullmatch(name) and name not in (*RANKS, *usual)]
    candidates = usual + sorted(alike, key=lambda name: _are_numbers(table[name]))
    if not roles and not candidates:
        return _one_hot(table.drop(columns=others), file), []
    roles = roles or {candidates[0]: "label"}
    rivals = [name for name in (usual if len(roles) > 1 else candidates) if name not in roles]
    if len(roles) == 1:
        rivals += [name for name in table if name not in roles and _is_second_opinion(table[name], table[min(roles)])]
    if rivals:
        _ask_about_rivals(table, list(roles), rivals, file)
    return roles, facts


def _is_second_opinion(cells: pd.Series, labels: pd.Series) -> bool:
    """Whether a column mostly repeats the labels, as a second rater's does. A model's answers do not count."""
    could_be_chance = _are_numbers(cells) and "label" not in str(cells.name)
    return not could_be_chance and "pred" not in str(cells.name) and (cells == labels)[cells != ""].mean() > 0.5


def _ask_about_rivals(table: pd.DataFrame, chosen: list[str], rivals: list[str], file: Path) -> None:
    """Another column of labels is no rival if it says the same, or only sorts the taxa of several ranks."""
    labels = finest_taxon(table[chosen].apply(one_spelling), chosen)
    for rival in rivals:
        cells = one_spelling(without_missing(table[rival]))
        if cells[cells != ""].nunique() < 2:
            continue
        is_coarser = _determines(labels, cells)
        is_finer = _determines(cells, labels)
        if is_coarser and (is_finer or len(chosen) > 1):
            continue
        if is_finer and len(chosen) == 1 and _are_numbers(cells):
            raise ask_about_namesakes(file, chosen[0], rival, labels[cells.groupby(labels).transform("nunique") > 1])
        readings = {_does(table[chosen[-1]]): {"ranks": chosen}, _does(cells): {"ranks": [rival]}}
        if is_coarser or is_finer:
            readings["Both do, from coarse to fine"] = {"ranks": [rival, *chosen] if is_coarser else [*chosen, rival]}
        raise ask(f"Which column of {file} gives the classes?", readings)


def _does(cells: pd.Series) -> str:
    return f"`{cells.name}` does ({examples(cells)})"


def ask_about_namesakes(file: Path, names: str, numbers: str, shared: pd.Series) -> ShiftsetError:
    readings = {
        "They are different classes": {"columns.label": f"{{{names}}} ({{{numbers}}})"},
        "They are one class": {"columns.label": names},
    }
    return ask(f"In {file}, several values of `{numbers}` have the same `{names}`: {examples(shared)}.", readings)


def _one_hot(table: pd.DataFrame, file: Path) -> dict[str, str]:
    """Columns of 0 and 1 are the classes if most rows have one 1."""
    filled = {name: _as_numbers(table[name][without_missing(table[name]) != ""]) for name in table}
    ticks = [name for name, numbers in filled.items() if numbers.isin([1, 0, -1]).mean() > 1 - SLIPS]
    ones = ticked(table[ticks])
    alone = ones[ones.sum(axis=1) == 1]
    classes = [name for name in ticks if alone[name].any() or not ones[name].any()]  # `is_valid` is never the only 1
    if len(ticks) > 1 and classes == ticks and len(alone) >= MOSTLY * len(table):
        return dict.fromkeys(ticks, "one_hot")
    repeating = [name for name in table if 1 < table[name].nunique() <= max(2, len(table) / 2)]
    repeating = [name for name in repeating if not table[name].str.startswith("{").all()]
    readings: Readings = {_does(table[name]): {"ranks": [name]} for name in repeating[:OFFERED]}
    for names in (classes, ticks):
        if len(names) > 1:
            meaning = f"Each of {some(names, 3)} is a class, and photos with several are left out"
            readings[meaning] = {"roles": dict.fromkeys(names, "one_hot")}
    problem = f"{file} has no labels under a usual heading, such as `label`."
    if not readings:
        raise ShiftsetError(f"{problem} Add such a column, or name yours in source.ranks.")
    raise ask(f"{problem} Which of {some(table.columns, 12)} gives the classes?", readings)


def ticked(table: pd.DataFrame) -> pd.DataFrame:
    return table.apply(_as_numbers) == 1


def _as_numbers(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells.str.lower().str.replace(",", ".").replace({"true": "1", "false": "0"}), errors="coerce")


def group_roles(table: pd.DataFrame, levels: pd.DataFrame, file: Path) -> dict[str, str]:
    """The column that is called `group`, or that names a patient, an individual or the like."""
    if table.columns.empty:
        return {}
    usual = [name for name, role in detail_roles(table).items() if role == "group"]
    labels = finest_taxon(levels, list(levels))
    table = table.apply(without_missing)
    repeating = [name for name in table if table[name][table[name] != ""].duplicated().any()]
    named = [name for name in repeating if re.fullmatch(INDIVIDUAL, name) and not _determines(labels, table[name])]
    is_grouped = any(name in repeating for name in usual)
    candidates = named or [name for name in repeating if not is_grouped and _repeats_like_an_id(table[name], labels)]
    if not candidates:
        return dict.fromkeys(usual, "group")
    candidates += [name for name in usual if name in repeating]
    coarsest = min(candidates, key=lambda name: table[name].nunique())
    holds_the_others = all(_determines(table[name], table[coarsest]) for name in candidates)
    if named and holds_the_others and (table[coarsest].nunique() >= MIN_GROUPS or coarsest in usual):
        return {coarsest: "group"}
    readings: Readings = {
        f"Photos with the same `{name}` do ({examples(table[name])})": {"columns.group": name} for name in candidates
    }
    raise ask(
        f"In {file}, {some(f'`{name}`' for name in candidates)} repeats like the id of a patient or an individual. "
        "Which photos belong together, and must stay on one side of training?",
        readings | {"No column says so": {"columns.group": None}},
    )


def _repeats_like_an_id(cells: pd.Series, labels: pd.Series) -> bool:
    """Many values with a few photos each, which either look like codes or keep to one label."""
    given = cells[cells != ""]
    if NO_INDIVIDUAL.search(str(cells.name)) or given.nunique() < max(MIN_GROUPS, labels.nunique() + 1):
        return False
    repeated = given[given.duplicated(keep=False)]
    are_measured = given.str.contains(r"^-?\d*[.,]\d*[1-9]").mean() > SLIPS
    if len(repeated) < (1 - MOSTLY) * len(cells) or are_measured or given.str.contains(r":|\s.*\s").mean() > 0.5:
        return False
    are_codes = given.str.contains(r"[^\W\d].*\d").mean() > MOSTLY or re.search("id$", str(cells.name))
    return bool(are_codes or (labels[repeated.index].groupby(repeated).nunique() == 1).mean() > MOSTLY)


def _determines(keys: pd.Series, values: pd.Series) -> bool:
    """Whether rows with the same key have the same value, where they have both."""
    both = (keys != "") & (values != "")
    return bool((values[both].groupby(keys[both]).nunique() == 1).all())


def _are_numbers(cells: pd.Series) -> bool:
    return bool(cells.str.fullmatch(r"[-\d.]*").all())


def several_labels(cells: pd.Series) -> tuple[pd.Series, pd.Series]:
    """The cells without the JSON around a label, and whether each has several: in JSON, as `a|b`, or as `a b`."""
    parts = {cell: _in_brackets(cell) for cell in cells.unique()}
    for separator in "|;, ":
        split = {cell: [part.strip() for part in cell.split(separator)] for cell in parts if separator in cell}
        split = {cell: names for cell, names in split.items() if parts[cell] == [cell]}
        of_labels = sum(set(names) <= parts.keys() for names in split.values())
        vocabulary = {name for names in split.values() for name in names}
        is_grid = len({cell.count(separator) for cell in parts}) == 1  # as in `red car` and `blue van`
        are_mixtures = 2 * len(vocabulary) < len(split) and not is_grid
        if are_mixtures or of_labels > (len(parts) / 5 if separator == " " else 0):  # a wolf spider is one animal
            parts |= split
    texts = cells.map({cell: ", ".join(dict.fromkeys(names)) for cell, names in parts.items()})
    return texts.astype("str"), cells.isin([cell for cell, names in parts.items() if len(set(names)) > 1])


def _in_brackets(cell: str) -> list[str]:
    """The texts or else the numbers in a list or an object, as JSON, Python or NumPy write them, without its keys."""
    if not re.fullmatch(r"""\[\s*(?:["'{\d-].*)?\]|\{\s*["'].*\}""", cell, re.DOTALL):
        return [cell]
    quoted = re.findall(r"""(["'])(.*?)\1(\s*:)?""", cell)
    return [text for _, text, is_key in quoted if not is_key] or re.findall(r"-?\d+", "" if "{" in cell else cell)
