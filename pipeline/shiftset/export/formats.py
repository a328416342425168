"""The export formats. Each writes its own files into a folder, and says where each photo must be placed."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from shiftset.api import Benchmark
from shiftset.core.console import warn
from shiftset.core.errors import some
from shiftset.core.files import sha256, write_json, write_text
from shiftset.core.manifests import FLAGS, LABELLED, MANIFESTS, SEEN_KINDS, columns_of
from shiftset.core.tables import write_table

Places: TypeAlias = pd.Series  # for the photos that a format holds, by row: the path within the export


@dataclass(frozen=True)
class Citation:
    """What only the publisher knows about a benchmark."""

    name: str | None = None
    url: str | None = None
    creator: str | None = None
    published: date | None = None
    license: str | None = None


def _file_names(rows: pd.DataFrame) -> pd.Series:
    """Names that every reader copes with: no spaces, no words that look like a split, and unique."""
    names = [hashlib.sha256(path.encode()).hexdigest()[:20] + Path(path).suffix.lower() for path in rows["path"]]
    return pd.Series(names, rows.index, dtype="str").str.replace(r"\.(jpe|jfif)$", ".jpg", regex=True)


def _index(folder: Path, rows: pd.DataFrame, places: Places) -> Places:
    write_table(folder / "index.csv", rows.loc[places.index, ["path", "manifest"]].assign(file=places))
    return places


def openood(benchmark: Benchmark, rows: pd.DataFrame, folder: Path, citation: Citation) -> Places:
    """A list of `path label` for each manifest, with paths relative to `images/`. Unseen kinds have label −1."""
    names = _file_names(rows)
    labels = rows["label"].where(rows["manifest"].isin(SEEN_KINDS), -1)
    lines = names + " " + labels.astype("str") + "\n"
    for name in MANIFESTS:
        write_text(folder / f"{name}.txt", "".join(lines[rows["manifest"] == name]))
    return _index(folder, rows, "images/" + names)


def domainbed(benchmark: Benchmark, rows: pd.DataFrame, folder: Path, citation: Citation) -> Places:
    """`manifest/label/photo` for the labelled manifests that have rows.

    Readers number the class folders in sorted order. So labels are padded with zeros, and a class that a manifest
    lacks gets an empty folder.
    """
    rows, count = rows[rows["manifest"].isin(LABELLED)], len(benchmark.design.classes)
    names = {label: str(label).zfill(len(str(count - 1))) for label in range(count)}
    folders = rows["manifest"] + "/" + rows["label"].map(names)
    wanted = {f"{manifest}/{name}" for manifest in rows["manifest"].unique() for name in names.values()}
    if empty := sorted(wanted - set(folders)):
        for name in empty:
            (folder / name).mkdir(parents=True)
        warn(
            f"No photo is of {some(empty)}. Keep those empty folders, or the label numbers shift, "
            "and give ImageFolder allow_empty=True."
        )
    return _index(folder, rows, folders + "/" + _file_names(rows))


def imagefolder(benchmark: Benchmark, rows: pd.DataFrame, folder: Path, citation: Citation) -> Places:
    """A Hugging Face split for each manifest, declared in the card. JSON lines keep a taxon called NA a name."""
    names, splits = _file_names(rows), []
    for name, part in rows.assign(file_name=names).groupby("manifest", sort=False):
        lines = part.drop(columns="manifest").to_json(orient="records", lines=True, force_ascii=False)
        write_text(folder / name / "metadata.jsonl", lines)
        splits.append({"split": name, "path": f"{name}/*"})
    configs = json.dumps([{"config_name": "default", "data_files": splits}])
    sheet = benchmark.folder / "DATASHEET.md"
    text = sheet.read_text(encoding="utf-8") if sheet.exists() else benchmark.design.terms
    write_text(folder / "README.md", f"---\nconfigs: {configs}\n---\n\n{text}")
    return rows["manifest"] + "/" + names


def croissant(benchmark: Benchmark, rows: pd.DataFrame, folder: Path, citation: Citation) -> Places:
    """Croissant 1.0 metadata with a record set for each manifest. It holds no photo, so it can be published."""
    columns, files, records = columns_of(rows, benchmark.design), [], []
    for name, part in rows.groupby("manifest", sort=False):
        file = f"{name}.parquet"
        part[columns].astype(dict.fromkeys(FLAGS, int)).to_parquet(folder / file, index=False)
        described = {
            "contentUrl": file,
            "encodingFormat": "application/x-parquet",
            "sha256": sha256(folder / file),
        }
        files.append({"@type": "cr:FileObject", "@id": file, "name": file, **described})
        fields = [
            {
                "@type": "cr:Field",
                "@id": f"{name}/{column}",
                "name": column,
                "dataType": "sc:Integer" if column in ("label", "environment", *FLAGS) else "sc:Text",
                "source": {"fileObject": {"@id": file}, "extract": {"column": column}},
            }
            for column in columns
        ]
        records.append(
            {"@type": "cr:RecordSet", "@id": name, "name": name, "description": MANIFESTS[name], "field": fields}
        )
    design = benchmark.design
    terms = ("column", "extract", "field", "fileObject", "recordSet", "source")
    context = {"@language": "en", "@vocab": "https://schema.org/", "sc": "https://schema.org/"}
    context |= {"cr": "http://mlcommons.org/croissant/", "conformsTo": "http://purl.org/dc/terms/conformsTo"}
    document = {
        "@context": context
        | {term: f"cr:{term}" for term in terms}
        | {"dataType": {"@id": "cr:dataType", "@type": "@vocab"}},
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": citation.name or "shiftset-benchmark",
        "description": f"{design.title}: lists of photos for testing under distribution shift. {design.terms}",
        "license": citation.license or design.terms,
        "url": citation.url or "./",  # a relative address: wherever this file lies
        "creator": {"@type": "sc:Person", "name": citation.creator or "Not stated"},
        "datePublished": (citation.published or date.today()).isoformat(),
        "identifier": benchmark.id,
        "version": f"{design.format}.0.0",
        "distribution": files,
        "recordSet": records,
    }
    write_json(folder / "croissant.json", document)
    if not (citation.url and citation.creator):
        warn("Only you know Croissant's url and creator. Before you publish it, export with --url and --creator.")
    return pd.Series(dtype="str")


FORMATS: dict[str, Callable[[Benchmark, pd.DataFrame, Path, Citation], Places]] = {
    "openood": openood,
    "domainbed": domainbed,
    "imagefolder": imagefolder,
    "croissant": croissant,
}
