"""A tree of folders as records, with a column for each level, and what those levels may stand for."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from os.path import splitext
from pathlib import Path

import pandas as pd

from shiftset.corpus.sources.guesses import MIN_GROUPS, NUMBERED_BEINGS
from shiftset.corpus.sources.names import HIGH_TAXA, has_scientific_name, recurs
from shiftset.corpus.sources.records import Readings, Records, ask, ask_to_skip, examples, first_of
from shiftset.corpus.sources.roles import ANEW, LABEL_ROLES, our_name
from shiftset.corpus.sources.sites import MAX_SITES
from shiftset.corpus.sources.walk import UNREAD_SUFFIXES, Contents, why_unread
from shiftset.corpus.sources.wildlife import share_of_subjects
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.images import Unreadable, open_photo
from shiftset.params import Source
from shiftset.schema.taxonomy import RANKS

TAXON_FOLDER = re.compile(r"\d+" + r"_([^_/]+)" * 6 + r"_([^/]+)")

# Folders that hold someone else's split, such as `train` or `seg_test`. shiftset pools them, and makes its own.
SPLIT_WORDS = (
    "train|training|val|valid|validation|crossval|dev|eval|test|testing|pred|extra|unlabell?ed|full|holdout"
    "|entrenamiento|prueba|validaci[oó]n|treino|teste|valida[cç][aã]o|entra[iî]nement|validierung|训练集|验证集|测试集"
)
SPLIT_FOLDER = re.compile(rf"(?:.*[ _-])?({SPLIT_WORDS})(?:[ _-]?(?:set|data|images|\d+))?", re.IGNORECASE)
# Folders that say nothing if they have no sibling.
ONLY_CHILD = re.compile(rf"{SPLIT_WORDS}|.*images|imgs?|photos|jpe?g|unknown", re.IGNORECASE)
MASKS = r"masks?|ground[ _-]?truths?|gt(?:fine|coarse)?|segmentation\w*|segs?|annotations?|labels?|trimaps?|depths?"
MASK_FOLDER = re.compile(rf"(?i)(?:(?:{SPLIT_WORDS}|binary)[ _-]?)?(?:{MASKS}|thumb(?:nail)?s?)|.*[ _-]masks")
MASKS_OR_A_CLASS = re.compile(r"masks?|labels?|.*[ _-](?:masks|gt)", re.IGNORECASE)
MASK_FILE = re.compile(rf"(.+?)([ _.-](?:{MASKS}))(?:_\w+)?\.\w+", re.IGNORECASE)
BATCHES = "batch|part|fold|shard|chunk|set|split|dis[ck]|card|upload|export|folder|images|run"
BATCH = rf"(?:.*[ _-])?(?:{BATCHES})(?:[ _-]?\d+|[ _-][a-z])"
NO_LABELS = {
    "individuals": rf"(?:{NUMBERED_BEINGS})[ _-]?\d+",
    "versions of a photo": r"(?:raw|originals?|aug(?:mented)?|resized|cropped|colou?r|gr[ae]yscale)(?:[ _-].*)?",
    "conditions": r"day|night|left|right|front|back|rear|top|side|low|medium|high|mild|moderate|severe|early|late"
    r"|(?:in|out)doors?|spring|summer|autumn|winter|google|bing|flickr|web|lab|field|studio|i{1,3}|iv"
    r"|january|february|march|april|may|june|july|august|september|october|november|december",
}
CODE = r"(?!n?\d+[._-]\D+$|n\d+$)\S*\d\S*\d\S*"  # such as 26fe8c63 or clip_g03, and not 001.Albatross
SERIAL = "serial numbers or letters"
CLASS_STEMS = ("class", "label", "category", "c", "n")  # as in class_3, or ImageNet's n01440764
SEVERITIES = 5
LEVELS_BY_DEPTH = {1: ["class"], 2: ["class", "order"], len(RANKS): list(RANKS)}
FLAT = 0.75  # a mask is flatter than this, even as a JPEG, and few photos are
FEW_FOLDERS = 4  # on a level that parts photos from their masks
LEAD = 0.4  # a top level with this much more of its names known as subjects than the next may hold the classes
MANY_PLACES = 100  # more numbered folders than this may as well be individuals
NAME_START = "name_start"  # the column of what precedes the number in a file's name, as in cat.12.jpg

Names = dict[str, list[str]]  # for the path of each folder that holds photos, the names along it


def read_tree(root: Path, contents: Contents, source: Source) -> Records:
    """iNaturalist's `NNNNN_Kingdom_…_epithet` folders, or a level of folders for each level of labels."""
    contents.require_whole()
    if not contents.photos:
        cure = why_unread(contents.others) or "Point source.path to the folder above the class folders."
        raise ShiftsetError(f"{root} holds no photos. {next(iter(contents.problems), cure)}")
    if source.root or source.columns.get("path"):
        raise ShiftsetError(f"source.root and source.columns.path need a table, and {root} is read as folders.")
    paths = contents.paths()
    if unread := [path for path in contents.others if path.lower().endswith(UNREAD_SUFFIXES)]:
        converted = {splitext(path)[0] for path in paths}
        paths += [path for path in unread if splitext(path)[0] not in converted]
    files = pd.Series(paths, dtype="str")
    folders = files.str.replace(r"[^/]*$", "", regex=True)

    labels = _inaturalist_labels(root, [] if source.ranks else folders.unique().tolist())
    if not labels.empty:
        table = labels.reindex(folders, fill_value="").set_axis(files.index)
        return Records(table, table, [files], layout="inaturalist")
    if source.skip is None:
        _ask_about_masks(root, contents)
    wanted = folders[~skipped(files, source.skip)].unique().tolist()
    levels, facts = _levels(root, wanted, source)
    table = levels.reindex(folders, fill_value="").set_axis(files.index)
    if levels.columns.empty or NAME_START in source.columns.values():
        table[NAME_START] = files.str.extract(r"([^/]*?)[ _.-]*\(?\d+\)?\.\w+$", expand=False).fillna("")

    given = [role for name, role in (source.roles or {}).items() if name in table]
    columns = {}
    if source.ranks:
        columns = dict(zip(map(our_name, source.ranks), levels))
    elif LABEL_ROLES.isdisjoint([*source.columns, *given]):
        spent = [*source.columns.values(), source.environment_column, *(source.roles or {})]
        levels = levels.drop(columns=spent, errors="ignore")
        if levels.columns.empty:
            raise _without_labels(root, first_of(table, NAME_START), contents)
        columns = _guess_levels(root, levels)
    return Records(table, table, [files], facts=facts, columns=columns, layout="nested")


def skipped(paths: pd.Series, skip: Sequence[str] | None) -> pd.Series:
    """Whether source.skip names the file, or a folder along its path. `*` stands for any part of a name."""
    if not skip:
        return pd.Series(False, paths.index)
    names = "|".join(re.escape(name.strip("/")).replace(r"\*", "[^/]*") for name in skip)
    pattern = re.compile(f"(?:^|/)(?:{names})(?:/|$)", re.IGNORECASE)
    return pd.Series([bool(pattern.search(path)) for path in paths.tolist()], paths.index, bool)


def tree_levels(contents: Contents) -> tuple[pd.DataFrame, bool]:
    """[folder, level], which is empty if the folders cannot be labels, and whether they are so beyond doubt."""
    folders = [folder for folder in contents.photos if not any(map(MASK_FOLDER.fullmatch, folder.split("/")))]
    levels = _usual(_without_wrappers(_without_splits(_along(folders)), 1)) if folders else pd.DataFrame()
    if levels.empty or len(levels.drop_duplicates()) < 2:
        return pd.DataFrame(), False
    return levels, not _doubt(levels, _usual_roles(levels))


def _inaturalist_labels(root: Path, folders: list[str]) -> pd.DataFrame:
    taxa = {}
    parents = set()
    for folder in folders:
        parts = folder.split("/")
        for depth, part in enumerate(parts):
            if match := TAXON_FOLDER.fullmatch(part):
                *ranks, epithet = match.groups()
                taxa[folder] = (*ranks, f"{ranks[-1]} {epithet.replace('_', ' ')}")
                parents.add("/".join(parts[:depth]))
                break
    if len(parents) > 1:
        trees = some(root / parent for parent in sorted(parents))
        raise ShiftsetError(f"{root} holds more than one tree: {trees}. Point source.path to one of them.")
    return pd.DataFrame(list(taxa.values()), index=list(taxa), columns=list(RANKS), dtype="str")


def _ask_about_masks(root: Path, contents: Contents) -> None:
    """Masks are known by a word or by their looks. Unless the word is beyond doubt, they are named after photos too."""
    mask_folders = _mask_folders(root, contents)
    suspects = defaultdict(list)  # by what source.skip would call them, the stems of the photos that they may be of
    stems = set()
    for path in contents.paths():
        *folders, name = path.split("/")
        match = MASK_FILE.fullmatch(name)
        stem = match[1] if match else name.rpartition(".")[0]
        if known_as := min(mask_folders.intersection(folders), default=match and f"*{match[2]}*"):
            suspects[known_as].append(stem)
        else:
            stems.add(stem)
    masks = []
    for name, own in sorted(suspects.items()):
        is_beyond_doubt = MASK_FOLDER.fullmatch(name) and name.lower() not in ("mask", "label")
        if stems and (is_beyond_doubt or sum(stem in stems for stem in own) > len(own) / 2):
            masks.append(name)
    if masks:
        count = sum(len(suspects[name]) for name in masks)
        raise ask_to_skip(f"{count:,} files in {root} look like masks or other companions of its photos", masks)


def _mask_folders(root: Path, contents: Contents) -> set[str]:
    """The names of the folders that may hold masks, going by the name and by one file in each."""
    along = _along(sorted(contents.photos))
    files = {name: f"{root}/{folder}{min(contents.photos[folder])}" for folder in along for name in along[folder]}
    unsure = set(filter(MASKS_OR_A_CLASS.fullmatch, files))
    classes = {name for name in unsure if 0 < _flatness(files[name]) < FLAT}
    found = unsure.union(filter(MASK_FOLDER.fullmatch, files)) - classes
    for _, level in (levels := _usual(along)).items():
        if levels.shape[1] > 1 and 1 < len(names := level.unique()) <= FEW_FOLDERS:
            drawn = {name for name in names if _flatness(files[name]) == 1}
            found |= drawn if len(drawn) < len(names) else set()
    return found


def _flatness(file: str) -> float:
    """The share of the pixels that have the four commonest shades of grey, or 0 if the file cannot be read."""
    try:
        counts = sorted(open_photo(file).convert("L").histogram())
    except Unreadable:
        return 0
    return sum(counts[-4:]) / sum(counts)


def _levels(root: Path, folders: list[str], source: Source) -> tuple[pd.DataFrame, list[str]]:
    """[folder, level]: the names along each folder that is deep enough, and sentences on the folders that give none."""
    if not folders:
        raise ShiftsetError(f"source.skip leaves no photo of {root}. Name fewer folders in it.")
    whole = _along(folders)
    least = len(source.ranks or ["class"])
    names = _without_splits(whole)
    names = _without_wrappers(names if _usual(names).shape[1] >= least or not source.ranks else whole, least)
    usual = _usual(names)
    if source.ranks and max(map(len, names.values())) < least:
        raise ShiftsetError(f"No photo in {root} is {least} folders deep. Name fewer levels in source.ranks.")
    depth = max(usual.shape[1], len(source.ranks or []))
    before = sum(name.startswith("folder_") for name in source.roles or {})
    if source.tables == [] and before not in (0, depth) and depth != len(source.ranks or []):
        raise ask(f"{root} now has {depth} levels of folders, and source.roles is for {before}.", ANEW)
    in_environments = "environment" in map(our_name, source.ranks or [])  # which `train` and `test` may then be
    if source.skip is None and not in_environments and (odd := _out_of_step(names, usual)):
        raise ask_to_skip(f"Some folders in {root} do not lie on the same levels as the rest", odd)

    enough = least if source.ranks else depth
    rows = {folder: [*along, *[""] * depth][:depth] for folder, along in names.items() if len(along) >= enough}
    levels = pd.DataFrame(list(rows.values()), list(rows), [f"folder_{at + 1}" for at in range(depth)], dtype="str")
    passed = {name for folder in rows for name in Counter(whole[folder]) - Counter(names[folder])}
    facts = [f"These folders are pooled or passed over: {some(sorted(passed), 8)}."] if passed else []
    if deeper := [folder for folder in rows if len(names[folder]) > depth]:
        facts.append(f"{len(deeper):,} deeper folders count as part of the one above them: {some(deeper, 3)}.")
    return levels, facts


def _along(folders: list[str]) -> Names:
    return {folder: [name.strip() for name in folder.split("/")[:-1]] for folder in folders}


def _usual(names: Names) -> pd.DataFrame:
    """[folder, depth]: the names along the folders of the commonest depth."""
    depth = pd.Series(map(len, names.values())).mode().max()
    usual = {folder: along for folder, along in names.items() if len(along) == depth}
    return pd.DataFrame(list(usual.values()), index=list(usual), dtype="str")


def _without_splits(names: Names) -> Names:
    """Leave out `train` and `test`, or a lone `images`. A class called `train` has other siblings, and stays."""
    children: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for along in names.values():
        for depth, name in enumerate(along):
            children[tuple(along[:depth])].add(name)
    pooled = {parent for parent, siblings in children.items() if _are_splits(siblings, parent)}
    return {
        folder: [name for depth, name in enumerate(along) if tuple(along[:depth]) not in pooled]
        for folder, along in names.items()
    }


def _are_splits(siblings: set[str], parent: tuple[str, ...]) -> bool:
    if len(siblings) == 1:
        (name,) = siblings
        return bool(ONLY_CHILD.fullmatch(name) or (name in parent and SPLIT_FOLDER.fullmatch(name)))
    return all(map(SPLIT_FOLDER.fullmatch, siblings)) and len(_split_words(siblings)) > 1


def _split_words(names: set[str]) -> set[str]:
    return {match[1].lower() for name in names if (match := SPLIT_FOLDER.fullmatch(name))}


def _without_wrappers(names: Names, least: int) -> Names:
    """Leave out the top folders that hold everything, such as `PACS/kfold`, unless they are named after a taxon."""
    while (usual := _usual(names)).shape[1] > least and usual[0].nunique() == 1:
        top = usual[0].iloc[0]
        if top in HIGH_TAXA or has_scientific_name([top], "class") or usual.shape[1] == len(RANKS):
            break
        names = {folder: along[1:] for folder, along in names.items() if along[:1] == [top]}
    return names


def _out_of_step(names: Names, usual: pd.DataFrame) -> list[str]:
    """The few folders that lie beside `train` and `test`, or else those that hold the classes once more."""
    for _, level in usual.items():
        siblings = set(level.unique())
        others = sorted(name for name in siblings if not SPLIT_FOLDER.fullmatch(name))
        words = _split_words(siblings)
        if len(words) > 1 and words & {"train", "training"} and 0 < len(others) <= len(words):
            return others
    depth = usual.shape[1]
    classes = set(usual[depth - 1].unique()) if depth else set()
    holders = {along[depth - 1] for along in names.values() if len(along) > depth and along[-1] in classes}
    return sorted(holders - classes)


def _usual_roles(levels: pd.DataFrame) -> list[str]:
    """The role of each level in the layouts that need no setting, or []."""
    names = [column for _, column in levels.items()]
    in_environments = len(names) > 1 and not has_scientific_name(names[0].unique(), "class") and recurs(*names[1::-1])
    labels = LEVELS_BY_DEPTH.get(len(names) - in_environments, [])
    return ["environment"] * in_environments + labels if labels else []


def _looks_like(names: pd.Series, above: pd.Series | None, below: pd.Series | None) -> str:
    """What a level's names look like, if not labels. The others are the levels next to it."""
    distinct = pd.Series(names.unique(), dtype="str").str.lower()
    if distinct.str.fullmatch(BATCH).mean() > 0.5:
        return "batches"
    if above is None and below is None:
        return ""
    if below is not None and (names.str.lower() == below.str[0].str.lower()).all():
        return "initials"
    for likeness, pattern in NO_LABELS.items():
        if distinct.str.fullmatch(pattern).mean() > 0.5:
            return likeness
    are_codes = len(distinct) >= MIN_GROUPS and distinct.str.fullmatch(CODE).mean() > 0.5
    if are_codes and above is not None and not recurs(names, above):
        return "individuals"
    stems = set(distinct.str.replace(r"[ _-]*\d+", "", regex=True))
    are_letters = distinct.str.fullmatch("[a-z]").all()
    if len(distinct) < 2 or not (are_letters or (len(stems) == 1 and stems.isdisjoint(CLASS_STEMS))):
        return ""
    # Classes can be numbered or lettered too, but then lie lowest and are no fewer than their environments.
    first = pd.to_numeric(distinct, errors="coerce").min()
    could_be_classes = are_letters or first == 0 or (first == 1 and len(distinct) > SEVERITIES)
    if could_be_classes and below is None and above is not None and len(distinct) >= above.nunique():
        return ""
    return SERIAL


def _likenesses(levels: pd.DataFrame) -> dict[str, str]:
    padded = [None, *(column for _, column in levels.items()), None]
    return {name: _looks_like(levels[name], above, below) for name, above, below in zip(levels, padded, padded[2:])}


def _doubt(levels: pd.DataFrame, roles: list[str]) -> str:
    """Why the levels may not have these roles, or ""."""
    if not roles:
        return f"most lie under {levels.shape[1]} levels of names"
    top = levels.iloc[:, 0]
    if len(roles) >= len(RANKS) or (len(roles) == 2 and has_scientific_name(top.unique(), "class")):
        return ""
    for at, (role, likeness) in enumerate(zip(roles, _likenesses(levels).values())):
        names = levels.iloc[:, at]
        may_be_places = role == "environment" and likeness in (SERIAL, "conditions") and names.nunique() < MANY_PLACES
        if likeness and not may_be_places:
            return f"those of {names.name} look like {likeness}"
        if role == "order" and recurs(names, levels.iloc[:, at - 1]):
            return f"the names of {names.name} recur under several parents"
    if roles[0] == "environment" and share_of_subjects(top) - share_of_subjects(levels.iloc[:, 1]) >= LEAD:
        return f"those of {top.name} look more like classes than surroundings"
    return ""


def _guess_levels(root: Path, levels: pd.DataFrame) -> dict[str, str]:
    """The level for each role, if there is only one plausible reading."""
    roles = _usual_roles(levels)
    doubt = _doubt(levels, roles)
    if not doubt:
        return dict(zip(roles, levels))
    likenesses = _likenesses(levels)
    readings: Readings = {}
    for heading in reversed([name for name in levels if not likenesses[name]] or list(levels)):
        keys: dict[str, object] = {"ranks": ["class"]} if heading == "folder_1" else {"columns.class": heading}
        readings[f"{heading} gives the classes"] = keys
        for other in [name for name in levels if name != heading and likenesses[name] != "initials"]:
            if 1 < levels[other].nunique() <= MAX_SITES and recurs(levels[heading], levels[other]):
                readings[f"{heading} does, and {other} the environments"] = keys | {"columns.environment": other}
            parts = [heading, other] if other > heading else [other]  # each class may number its own from 1
            if likenesses[other] and len(levels[parts].drop_duplicates()) >= MIN_GROUPS:
                group = "/".join(f"{{{part}}}" for part in parts)
                readings[f"{heading} does, and each of {other} stays together"] = keys | {"columns.group": group}
    every = roles or list(RANKS[2:])[: levels.shape[1]]
    readings[f"The levels are {', '.join(every)}"] = {"ranks": every}
    shown = "".join(f"\n  {name}: {examples(levels[name])}" for name in levels)
    raise ask(f"Cannot tell which folders of {root} are the classes, since {doubt}.{shown}", readings)


def _without_labels(root: Path, starts: pd.Series, contents: Contents) -> ShiftsetError:
    problem = f"The photos in {root} are not in class folders, and no table there lists them."
    if 1 < starts[starts != ""].nunique() <= len(starts) / 5:
        return ask(problem, {f"Their names start with the class ({examples(starts)})": {"columns.class": NAME_START}})
    stems = {Path(path).stem for path in contents.paths()}
    if sidecars := [path for path in contents.others if Path(path).stem in stems]:
        problem += f" shiftset does not read a file of annotations for each photo, such as {sidecars[0]}."
    elif contents.problems:
        return ShiftsetError(f"The photos in {root} are not in class folders. {contents.problems[0]}")
    cure = "Export the labels as COCO or as a CSV file of `path` and `label`, or sort the photos into class folders."
    return ShiftsetError(" ".join(filter(None, [problem, why_unread(contents.others), cure])))
