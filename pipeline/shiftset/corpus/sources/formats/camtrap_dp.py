"""A Camera Trap Data Package (Camtrap DP), of version 1 or of 0.1: media, observations and deployments."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shiftset.corpus.sources.details import site_names
from shiftset.corpus.sources.names import HIGH_TAXA, has_scientific_name, one_spelling
from shiftset.corpus.sources.records import Format, Records, as_paths, beside, first_of, has_columns, joined, within
from shiftset.io.dates import DAY_FIRST, read_dates, shown_order
from shiftset.io.errors import ShiftsetError, some
from shiftset.io.files import read_json
from shiftset.io.tables import read_texts
from shiftset.params import Source
from shiftset.schema.taxonomy import RANKS

DESCRIPTOR = "datapackage.json"
TABLES = {
    "media": ("mediaid", "deploymentid", "filepath|filename"),
    "observations": ("deploymentid", "observationtype"),
    "deployments": ("deploymentid", "latitude|locationid|locationname|deploymentstart"),
}
BOX = ("bboxx", "bboxy", "bboxwidth", "bboxheight")  # as shares of the frame


def recognise(file: Path) -> Path | None:
    is_part = file.name == DESCRIPTOR or any(has_columns(file, *columns) for columns in TABLES.values())
    if not is_part:
        return None
    descriptor = file.with_name(DESCRIPTOR)
    if descriptor.is_file() and {"media", "observations"} <= _resources(descriptor).keys():
        return descriptor
    return next(iter(beside(file, *TABLES["media"])), None)


def read(file: Path, source: Source) -> Records:
    package = read_json(file) if file.name == DESCRIPTOR else {}
    media, observations, deployments = (_read_resource(file, name) for name in TABLES)
    observed = _observed(media, observations, source.date_order)
    table = joined(media, observed.drop(columns="deploymentid"), ["mediaid"])
    table = joined(table, deployments.drop_duplicates("deploymentid"), ["deploymentid"])

    deployment = table["deploymentid"]
    scientific = one_spelling(first_of(table, "scientificname"))
    ranks, facts = _ranks(scientific, package.get("taxonomic") or [])
    box = pd.Series([" ".join(sides) for sides in zip(*(first_of(table, side) for side in BOX))], table.index)
    ours = ranks.assign(
        site=_sites(table),
        group=within(deployment, first_of(table, "eventid", "sequenceid")),
        date=first_of(table, "timestamp"),
        rights_holder=_rights_holder(package),
        field_worker=_rights_holder(package) or first_of(table, "setupby"),
        license=_media_licence(package),
        latitude=first_of(table, "latitude"),
        longitude=first_of(table, "longitude"),
        box=box.astype("str").str.replace(",", ".").where(box.str.split().str.len() == len(BOX), ""),
    )
    in_setup = first_of(table, "camerasetuptype", "camerasetup").str.lower().isin(["setup", "calibration", "true"])
    kind = first_of(table, "filemediatype").str.lower()
    marks = [
        first_of(table, "observationtype"),
        scientific,
        in_setup.map({True: "human", False: ""}),
        kind.str.match("video|audio").map({True: "corrupt", False: ""}),
    ]
    paths = first_of(table, "filepath")
    local = as_paths(paths.mask(paths.str.contains("://"), ""))
    names = [local, within(deployment, first_of(table, "filename")), as_paths(paths), table["mediaid"]]
    return Records(table, ours, names, photos=table["mediaid"], marks=marks, traps=True, wildlife=True, facts=facts)


def _resources(descriptor: Path) -> dict[str, list[Path]]:
    """The files of each table that a data package names."""
    package = read_json(descriptor)
    resources = package.get("resources") if isinstance(package, dict) else None
    listed = [resource for resource in resources or [] if isinstance(resource, dict) and "path" in resource]
    return {
        resource.get("name", ""): [descriptor.parent / str(path) for path in np.atleast_1d(resource["path"])]
        for resource in listed
    }


def _read_resource(file: Path, name: str) -> pd.DataFrame:
    """The table from where the descriptor says, or else from beside `file`."""
    named = _resources(file).get(name, []) if file.name == DESCRIPTOR else []
    files = named if named and all(part.is_file() for part in named) else beside(file, *TABLES[name])
    if not files and name == "deployments":
        return pd.DataFrame({"deploymentid": []}, dtype="str")
    if not files:
        raise ShiftsetError(f"{file.parent} lacks the package's {name}.csv. Put it there.")
    table = pd.concat([read_texts(part, "deploymentid") for part in files]).fillna("")
    if name == "media" and "mediaid" not in table:
        raise ShiftsetError(f"{files[0]} has no `mediaID` column. Export the package again.")
    return table


def _observed(media: pd.DataFrame, observations: pd.DataFrame, date_order: str | None) -> pd.DataFrame:
    """Each observation with the `mediaid` of each frame that it is of.

    A frame's own observations take the place of its event's, except that a person in the event always counts.
    """
    kind = first_of(observations, "observationtype").str.lower()
    frame = first_of(observations, "mediaid")
    of_frame = (frame != "") & (first_of(observations, "observationlevel").str.lower() != "event")
    events = observations[~of_frame].drop(columns=["mediaid", *BOX], errors="ignore").reset_index(drop=True)
    members = _frames_of(events, media, date_order)
    inherited = events.iloc[members["event"]].assign(mediaid=members["mediaid"].to_numpy())
    own = observations[of_frame & ((kind != "unclassified") | ~frame.isin(members["mediaid"]))]

    private = first_of(inherited, "observationtype").str.lower().isin(["human", "vehicle"])
    private |= first_of(inherited, "scientificname").str.lower().str.startswith("homo ")
    rows = pd.concat([own, inherited[~inherited["mediaid"].isin(own.get("mediaid", [])) | private]], ignore_index=True)
    event_of = first_of(inherited, "eventid").groupby(inherited["mediaid"].to_numpy()).max()
    rows["eventid"] = first_of(rows.assign(spanning=rows["mediaid"].map(event_of)), "eventid", "spanning")
    return rows.astype("str").fillna("")


def _frames_of(events: pd.DataFrame, media: pd.DataFrame, date_order: str | None) -> pd.DataFrame:
    """Pairs of `event`, a row number, and `mediaid`: by sequence in version 0.1, and by time in version 1."""
    if "sequenceid" in events and "sequenceid" in media:
        numbered = events[events["sequenceid"] != ""].rename_axis("event").reset_index()
        return numbered[["event", "deploymentid", "sequenceid"]].merge(media)[["event", "mediaid"]]
    texts = [first_of(media, "timestamp"), first_of(events, "eventstart"), first_of(events, "eventend")]
    order = date_order or shown_order(pd.concat(texts).drop_duplicates()) or DAY_FIRST  # the same one for all three
    taken, start, end = (_moments(column, order) for column in texts)
    frames = media.assign(moment=taken).dropna(subset="moment").sort_values("moment")
    spans = events.assign(start=start, end=end)
    at_deployment = dict(list(frames.groupby("deploymentid")))
    pairs: list[tuple[Any, str]] = []
    for deployment, own in spans.dropna(subset=["start", "end"]).groupby("deploymentid"):
        if deployment in at_deployment:
            moments = at_deployment[deployment]["moment"]
            ids = at_deployment[deployment]["mediaid"].tolist()
            bounds = zip(own.index, moments.searchsorted(own["start"]), moments.searchsorted(own["end"], "right"))
            pairs += [(event, frame) for event, first, last in bounds for frame in ids[first:last]]
    return pd.DataFrame(pairs, columns=["event", "mediaid"]).astype({"event": int, "mediaid": "str"})


def _moments(texts: pd.Series, order: str) -> pd.Series:
    """In UTC, since frames and events can be written in different zones. A spreadsheet may have dropped the zone."""
    moments = pd.to_datetime(texts, utc=True, format="ISO8601", errors="coerce").dt.tz_localize(None).dt.floor("s")
    rewritten = read_dates(texts.where(moments.isna(), "").reset_index(drop=True), order)
    return moments.mask(moments.isna(), (rewritten["day"] + rewritten["time"]).to_numpy()).astype("datetime64[s]")


def _ranks(names: pd.Series, taxa: list[dict[str, Any]]) -> tuple[pd.DataFrame, list[str]]:
    """The ranks, if the descriptor gives them, and else only `species`, with a sentence on the names that it merges."""
    about = pd.DataFrame(taxa, columns=["scientificName", "taxonRank", *RANKS]).astype("str").fillna("")
    about = about.drop_duplicates("scientificName").set_index("scientificName").reindex(names, fill_value="")
    about = about.set_axis(names.index)
    binomial = names.str.contains(" ") & ~names.str.contains(r" spp?\.?$")
    if (about["order"][binomial] != "").mean() > 0.5:
        return about[list(RANKS)].assign(species=names.where(binomial, "")), []

    genus = names.str.split().str[0].fillna("").astype("str")
    higher = [name for name in names[~binomial].unique() if name in HIGH_TAXA or _is_above_genus(name)]
    is_genus = ~binomial & ~names.isin(["", *higher]) & about["taxonRank"].isin(["", "genus"])
    species_in = names[binomial].groupby(genus[binomial].to_numpy()).nunique()
    # A genus beside one of its species would be two classes for one animal; beside several, it says too little.
    labelled = [name for name in sorted(genus[is_genus].unique()) if species_in.get(name, 0) <= 1]
    merged = [name for name in labelled if name in species_in]
    facts = [f"Some photos are identified only to the genus, so it is the class for: {some(merged)}."] if merged else []
    return pd.DataFrame({"species": names.where(binomial, "").mask(genus.isin(labelled), genus)}), facts


def _is_above_genus(name: str) -> bool:
    return any(has_scientific_name([name], rank) for rank in ("class", "order", "family"))


def _sites(table: pd.DataFrame) -> pd.Series:
    """A place is its `locationID`, and goes by its name if it has one."""
    ids = first_of(table, "locationid")
    names = first_of(table, "locationname")
    names = names.mask(ids != "", names.groupby(ids.to_numpy()).transform("max"))
    names = first_of(table.assign(name=names), "name", "locationid", "deploymentid")
    return site_names(pd.DataFrame({"site": names, "site_id": ids}), "site")


def _rights_holder(package: dict[str, Any]) -> str:
    people = package.get("contributors") or []
    holders = [person.get("title", "") for person in people if person.get("role") == "rightsHolder"]
    return ", ".join(holders) or str(package.get("rightsHolder") or "")


def _media_licence(package: dict[str, Any]) -> str:
    licences = [licence for licence in package.get("licenses") or [] if licence.get("scope") == "media"]
    names = {str(licence.get("name") or licence.get("path") or "") for licence in licences}
    return names.pop() if len(names) == 1 else ""  # of several, nothing says which is a photo's


FORMAT = Format("camtrap_dp", "a Camtrap DP package", recognise, read)
