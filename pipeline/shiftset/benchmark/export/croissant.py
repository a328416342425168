"""Croissant 1.0 metadata with a record set for each manifest. It holds no photo, so it can be published."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from shiftset.benchmark.export.photos import Export
from shiftset.io.console import warn
from shiftset.io.files import write_json
from shiftset.io.hashes import sha256
from shiftset.schema.manifests import FLAGS, MANIFESTS, columns_of

CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "conformsTo": "http://purl.org/dc/terms/conformsTo",
    **{term: f"cr:{term}" for term in ("column", "extract", "field", "fileObject", "recordSet", "source")},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
}


@dataclass(frozen=True)
class Citation:
    """What only the publisher knows about a benchmark."""

    name: str | None = None
    url: str | None = None
    creator: str | None = None
    published: date | None = None
    license: str | None = None


def croissant(export: Export, rows: pd.DataFrame, citation: Citation) -> None:
    benchmark, folder = export.benchmark, export.folder
    design = benchmark.design
    files = []
    records = []
    columns = columns_of(rows, design)
    for name, part in rows.groupby("manifest", sort=False):
        file = folder / f"{name}.parquet"
        part[columns].astype(dict.fromkeys(FLAGS, int)).to_parquet(file, index=False)
        files.append(_file_object(file))
        records.append(_record_set(name, file, columns))
    document = {
        "@context": CONTEXT,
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


def _file_object(file: Path) -> dict[str, str]:
    named = {"@type": "cr:FileObject", "@id": file.name, "name": file.name}
    return named | {"contentUrl": file.name, "encodingFormat": "application/x-parquet", "sha256": sha256(file)}


def _record_set(name: str, file: Path, columns: list[str]) -> dict[str, Any]:
    fields = [
        {
            "@type": "cr:Field",
            "@id": f"{name}/{column}",
            "name": column,
            "dataType": "sc:Integer" if column in ("label", "environment", *FLAGS) else "sc:Text",
            "source": {"fileObject": {"@id": file.name}, "extract": {"column": column}},
        }
        for column in columns
    ]
    return {"@type": "cr:RecordSet", "@id": name, "name": name, "description": MANIFESTS[name], "field": fields}
