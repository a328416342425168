"""The role of each column, and so of each folder level: from the settings, from source.roles, or else by a guess."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from shiftset.corpus.sources import guesses
from shiftset.corpus.sources.details import (
    HEADINGS,
    detail_roles,
    is_usual,
    read_details,
    settle_date_order,
    site_names,
)
from shiftset.corpus.sources.listing import level_columns
from shiftset.corpus.sources.names import is_taxonomy, one_spelling
from shiftset.corpus.sources.records import TABLE, Records, as_paths, ask, examples, first_of, within
from shiftset.io.errors import ShiftsetError, choose, some, suggest
from shiftset.io.tables import column_name
from shiftset.params import Source
from shiftset.schema.taxonomy import ENVIRONMENT_LEVELS, RANKS, level_column

UNUSED = "unused"
CHECK = "check"  # a column that can only leave photos out, as `quality_grade` does
OURS = ("path", *RANKS, "label", "environment", *HEADINGS, "box")
LABEL_ROLES = {*RANKS, "label", "one_hot"}
ROLES = (*OURS, "folder", "one_hot", CHECK, UNUSED)
FROM_FILES = ("exif_time", "exif_camera", "top_folder", "id_folder")  # columns that the photos themselves can add
SYNONYMS = {"observer": "field_worker", "licence": "license", "sequence": "group", "datetime": "date"}
CORNERS = ("xmin", "ymin", "xmax", "ymax")
FIELD = re.compile(r"\{([^{}]+)\}")
UPLOAD_PREFIX = r"^/data/upload/.*/[0-9a-f]{8}-"  # what Label Studio puts before a file's name
EXPLAINED = 60  # lines
ANEW = {"Read the source as it is now, at every scan": {"roles": None, "tables": None}}


@dataclass
class Reading:
    """The records under our headings."""

    records: Records  # with their `names`, and without the columns that are unused for good
    table: pd.DataFrame  # the levels, the details, and `environment` and `box` if there are any
    levels: list[str]
    roles: dict[str, str]  # by the source's heading
    cells: dict[str, pd.Series]  # the source's columns, for examples
    several: pd.Series  # whether a row has several labels
    settled: bool
    guessed_date: str
    facts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def explained(self) -> list[str]:
        """A line for each column that has a role, with examples. A known format's empty columns are not shown."""
        lines = [f"Roles of the {'folder levels' if self.records.is_tree else 'columns'} (source.roles):"]
        ticks = [name for name, role in self.roles.items() if role == "one_hot"]
        for name, role in self.roles.items():
            if name not in ticks and (self.records.layout == TABLE or (self.cells[name] != "").any()):
                lines.append(f"  {name} → {role}: {examples(self.cells[name])}")
        lines = lines[:EXPLAINED] + [f"  and {len(lines) - EXPLAINED:,} more"] * (len(lines) > EXPLAINED)
        return lines + [f"  {some(ticks, 12)} → one_hot: a class each"] * bool(ticks)


def give_roles(records: Records, file: Path, source: Source, settled: bool) -> Reading:
    """`records` have a unique index."""
    ours = records.ours
    patterns = _patterns(records, source)
    chosen = {name: _fill(pattern, records, file, name) for name, pattern in patterns.items() if pattern}
    named = {heading: _role_of(name, source) for name in chosen for heading in headings_in(patterns[name] or "")}
    free = ours.drop(columns=[heading for heading, role in named.items() if role in LABEL_ROLES], errors="ignore")
    taken = _taken(patterns, records, source)

    given = _given_roles(records, taken, file, source)
    settled = settled and bool(given)
    roles = {heading: role for heading, role in given.items() if role not in taken and heading in free}
    new = [heading for heading in ours if settled and heading not in given and heading not in named]
    notes = [f"These are not in source.roles, and so are not used: {some(new, 12)}."] if new else []
    if records.layout == TABLE:
        unused = [heading for heading, role in roles.items() if role == UNUSED and heading not in named]
        records = replace(records, theirs=records.theirs.drop(columns=unused + new))

    facts = [] if settled else _guess_labels(roles, free, taken, file)
    labels, several = _labels(ours, roles, chosen, file, source)
    if not settled:
        facts += _guess_details(roles, free, labels, taken, source)
    if not settled and "group" not in (*taken, *roles.values()):
        spent = [name for name, role in named.items() if role != "path" or not re.fullmatch(guesses.INDIVIDUAL, name)]
        roles |= guesses.group_roles(free.drop(columns=[*roles, *spent], errors="ignore"), labels, file)

    records = _with_names(records, chosen.get("path"), roles, file)
    details, guessed_date, doubts = _details(ours, roles, chosen, patterns.get("environment") or "", source)
    table = labels.join(details)
    cells = {str(name): column for name, column in [*records.theirs.items(), *ours.items()]}
    every = dict.fromkeys(ours, UNUSED) | named | {name: role for name, role in roles.items() if role != UNUSED}
    if len(labels.columns) == 1 and records.layout == TABLE:
        table[labels.columns[0]], in_one_cell = guesses.several_labels(labels.iloc[:, 0])
        several |= in_one_cell
    return Reading(records, table, list(labels), every, cells, several, settled, guessed_date, facts, notes + doubts)


def headings_in(pattern: str) -> list[str]:
    """The headings in a pattern such as `{folder}/{id}.jpg`, or the one that it is."""
    return [column_name(name) for name in FIELD.findall(pattern) or [pattern]]


def _patterns(records: Records, source: Source) -> dict[str, str | None]:
    """For each of our columns and levels that the settings speak of, the source's column or pattern, or None."""
    levels = [our_name(name) for name in source.ranks or []]
    patterns: dict[str, str | None] = dict(records.columns)
    for typed, theirs in source.columns.items():
        if (name := our_name(typed)) not in (*OURS, *levels):
            backwards = column_name(theirs) in OURS
            cure = f"Ours comes first: source.columns.{theirs}={name}." if backwards else suggest(name, OURS)
            raise ShiftsetError(f"source.columns: shiftset has no column called {name!r}. {cure}")
        patterns[name] = theirs
    for typed in source.ranks or []:
        patterns.setdefault(our_name(typed), typed)
    if column := source.environment_column:
        patterns["environment"] = patterns.get(our_name(column)) or column
    return patterns


def our_name(typed: str) -> str:
    name = column_name(typed)
    return "environment" if name in ENVIRONMENT_LEVELS else SYNONYMS.get(name, name)


def _role_of(name: str, source: Source) -> str:
    is_level = name != "environment" and name in map(our_name, source.ranks or [])
    return "label" if is_level and name not in RANKS else name


def _taken(patterns: dict[str, str | None], records: Records, source: Source) -> set[str]:
    """The roles that no further column can have."""
    taken = {_role_of(name, source) for name in patterns}
    if source.ranks or ("label" in taken and not taken & set(RANKS)) or (records.is_tree and taken & LABEL_ROLES):
        taken |= LABEL_ROLES
    if records.names or "path" in taken:
        taken |= {"path", "folder"}
    if "rights_holder" in taken:  # whose outings they then are
        taken.add("field_worker")
    return taken


def _fill(pattern: str, records: Records, file: Path, name: str) -> pd.Series:
    """The column with this heading, or the pattern with each {heading} filled in; "" where all of those are empty."""
    columns = dict(records.ours.items()) | dict(records.theirs.items())
    if name == "environment" or column_name(pattern) == name:  # what a format has made of its own column of that name
        columns |= dict(records.ours.items())
    parts = FIELD.split(pattern) if FIELD.search(pattern) else ["", pattern, ""]  # text, heading, text, …, text
    cells = pd.Series(parts[0], records.ours.index, dtype="str")
    filled = pd.Series(False, cells.index)
    for heading, text in zip(parts[1::2], parts[2::2]):
        column = columns[choose(column_name(heading), map(str, columns), f"column in {file}")]
        cells = cells + column + text
        filled = filled | (column != "")
    return cells.where(filled, "").str.strip()


def _given_roles(records: Records, taken: set[str], file: Path, source: Source) -> dict[str, str]:
    """source.roles, unless it is for another source, or a setting has since changed a known format's columns."""
    given = {column_name(heading): choose(role, ROLES, "role") for heading, role in (source.roles or {}).items()}
    present = {heading: role for heading, role in given.items() if heading in records.ours}
    gone = [name for name, role in given.items() if name not in (*present, *FROM_FILES) and role not in taken]
    gone = [name for name in gone if given[name] not in (UNUSED, CHECK)]
    if gone and present and (records.layout == TABLE or records.is_tree):
        raise ask(f"source.roles gives a role to {some(gone)}, which {file} does not have.", ANEW)
    return {} if gone else present


def _guess_labels(roles: dict[str, str], table: pd.DataFrame, taken: set[str], file: Path) -> list[str]:
    """Add the path and the labels to `roles`, unless those are `taken`, and return what there is to say about them."""
    taken = taken | set(roles.values())
    if "path" not in taken:
        roles |= guesses.path_roles(table.drop(columns=list(roles)), file)
    rest = table.drop(columns=list(roles))
    if not taken & LABEL_ROLES:
        guessed, facts = guesses.label_roles(rest, file, list(detail_roles(rest)))
        roles |= guessed
        return facts
    if not taken & {"label", "one_hot"}:
        roles |= {rank: rank for rank in RANKS if rank in rest and rank not in taken}
    return []


def _guess_details(
    roles: dict[str, str], table: pd.DataFrame, labels: pd.DataFrame, taken: set[str], source: Source
) -> list[str]:
    """The same for the environment and for all details but the group."""
    taken = taken | set(roles.values())
    rest = table.drop(columns=list(roles))
    varied = [name for name in ENVIRONMENT_LEVELS if name in rest and rest[name].nunique() > 1]
    # Beside a taxonomy, `domain` is the rank above kingdom, and `environment` may be marine or terrestrial.
    environments = varied
    if varied and len(labels.columns) > 1 and is_taxonomy(labels, list(labels)):
        environments = [name for name in varied if name == "environment" and source.ranks]
    boxes = [name for name in ("box", "bbox") if name in rest][:1]
    if not boxes and set(CORNERS) <= set(rest.columns):
        boxes = list(CORNERS)
    guessed = dict.fromkeys(environments[:1], "environment") | detail_roles(rest) | dict.fromkeys(boxes, "box")
    roles |= {name: role for name, role in guessed.items() if role not in (*taken, "group")}
    if "environment" in varied and "environment" not in (*environments, *taken):
        return ["Beside Linnaean ranks, `environment` is used only if source.environment_column names it."]
    return []


def _with_names(records: Records, typed: pd.Series | None, roles: dict[str, str], file: Path) -> Records:
    """The records with the ways in which their files may be named."""
    if typed is None and records.names:
        names = [as_paths(records.theirs["path"]), *records.names] if "path" in records.theirs else records.names
    else:
        paths, folders = ([heading for heading in roles if roles[heading] == role] for role in ("path", "folder"))
        if typed is None and not paths:
            raise ask(f"source.roles gives no column of {file} the role `path`.", ANEW)
        if typed is None:
            typed = within(first_of(records.ours, *folders), records.ours[paths[0]])
        if typed.str.match(r"\{'bytes'|<PIL\.|b['\"]\\x").any():
            raise ShiftsetError(f"{file} has its photos embedded. Save each as a file, and give its path instead.")
        names = [as_paths(typed)]
        if typed.str.contains(UPLOAD_PREFIX).any():
            names.append(names[0].str.replace(UPLOAD_PREFIX, "", regex=True))
        records = replace(records, observations=None)
    if records.folders is not None:
        names = [within(records.folders, names[0]).mask(names[0].str.startswith("/"), names[0]), *names[1:]]
    return replace(records, names=names)


def _labels(
    ours: pd.DataFrame, roles: dict[str, str], chosen: dict[str, pd.Series], file: Path, source: Source
) -> tuple[pd.DataFrame, pd.Series]:
    """[row, level], from coarse to fine, and whether a row is ticked in several classes."""
    several = pd.Series(False, ours.index)
    ranks = {role: ours[heading] for heading, role in roles.items() if role in RANKS} | chosen
    if source.ranks:
        levels = {level: chosen[our_name(typed)] for level, typed in zip(level_columns(source.ranks), source.ranks)}
        levels.pop("environment", None)
    elif ranks.keys() & set(RANKS):
        levels = {rank: ranks[rank] for rank in RANKS if rank in ranks}
    elif "label" in chosen:
        levels = {level_column("label"): chosen["label"]}
    elif ticks := [heading for heading, role in roles.items() if role == "one_hot"]:
        ticked = guesses.ticked(ours[ticks])
        levels = {"class": ticked.idxmax(axis=1).where(ticked.any(axis=1), "").astype("str")}
        several = ticked.sum(axis=1) > 1
    else:
        levels = {level_column(heading): ours[heading] for heading, role in roles.items() if role == "label"}
    if not levels:
        raise ask(f"Neither source.roles nor source.ranks says what gives the labels in {file}.", ANEW)
    return pd.DataFrame(levels), several


def _details(
    ours: pd.DataFrame, roles: dict[str, str], chosen: dict[str, pd.Series], environment: str, source: Source
) -> tuple[pd.DataFrame, str, list[str]]:
    """The details with `environment` and `box`, a date whose order is a guess or "", and notes."""
    columns = {name: chosen[name] for name in chosen if _role_of(name, source) in (*HEADINGS, "environment", "box")}
    for heading, role in roles.items():
        if role in (*HEADINGS, "environment", "box"):
            keeps_heading = heading in CORNERS or (role in HEADINGS and is_usual(heading, role))
            columns[heading if keeps_heading else role] = ours[heading]
    table = pd.DataFrame(columns, ours.index)
    source, guessed_date = settle_date_order(table, source)
    details, notes = read_details(table, source.date_order)
    if "environment" in table:
        details["environment"] = one_spelling(table["environment"])
    if (heading := column_name(environment)) in HEADINGS["site"] and heading in ours:
        details["environment"] = details["site"] = site_names(ours, heading)
    if set(CORNERS) <= set(table.columns):
        left, top, right, bottom = (pd.to_numeric(table[name], errors="coerce") for name in CORNERS)
        sides = [side.astype("str") for side in (top, right - left, bottom - top)]
        details["box"] = left.astype("str").str.cat(sides, sep=" ").fillna("")
    elif "box" in table:
        details["box"] = table["box"]
    return details, guessed_date, notes
