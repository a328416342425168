"""report: write the page, and a copy without photos that may be passed on."""

import base64
import math
from functools import cache
from importlib.metadata import version
from io import BytesIO
from pathlib import Path, PurePath
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from shiftset.core.errors import some
from shiftset.core.images import Unreadable, open_photo
from shiftset.core.manifests import MANIFESTS
from shiftset.core.params import Params
from shiftset.core.workspace import Workspace
from shiftset.report import sections
from shiftset.report.figures import COLOURS, draw_figures
from shiftset.report.run import Run

PACKAGES = ("shiftset", "torch", "open_clip_torch", "timm", "k-means-constrained", "pytorch-ood", "scikit-learn", "dvc")
THUMBNAIL = 200, 200


def run(work: Workspace, out: Workspace, params: Params) -> str:
    facts = Run.read(work)

    @cache
    def photo(path: str) -> str:
        try:
            image = open_photo(work.locate(facts.source["root"]) / path)
        except Unreadable:
            return ""
        image.thumbnail(THUMBNAIL)
        return _address(image)

    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    jinja = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)
    jinja.filters |= {"figure": _figure, "count": "{:,}".format, "some": some}
    shared = {
        "run": facts,
        "design": facts.design,
        "meanings": MANIFESTS,
        "colours": COLOURS,
        "figures": draw_figures(facts),
        "environments": sections.environments(facts),
        "removals": sections.removals(facts),
        "detectors": sections.detectors(facts),
        "caveats": sections.caveats(facts),
        "classified": {
            m: rows.set_index("manifest").to_dict("index")
            for m, rows in facts.classification.groupby("model", sort=False)
        },
        "versions": {name: version(name) for name in PACKAGES},
    }
    rebuilt = facts.reconstructions
    pairs = [
        (name, *(_address(Image.fromarray(pixels)) for pixels in both))
        for name, *both in zip(*(rebuilt.get(key, []) for key in ("manifest", "pixels", "rebuilt")))
    ]
    page = jinja.get_template("report.html.j2")
    out.report.write_text(page.render(shared, photo=photo, pairs=pairs, params=facts.params), encoding="utf-8")
    public = {key: _without_folders(value) for key, value in facts.params.items()}
    out.report_no_photos.write_text(page.render(shared, photo=None, pairs=[], params=public), encoding="utf-8")
    return f"wrote {work.report} ({out.report.stat().st_size / 1e6:.1f} MB). Pass on {work.report_no_photos.name}."


def _without_folders(value: Any) -> Any:
    """Only the last name of an absolute path, also behind open_clip's `local-dir:`."""
    path = PurePath(value.removeprefix("local-dir:")) if isinstance(value, str) else PurePath()
    return path.name if path.is_absolute() else value


def _address(image: Image.Image) -> str:
    image.save(data := BytesIO(), "JPEG", quality=72)
    return "data:image/jpeg;base64," + base64.b64encode(data.getvalue()).decode()


def _figure(value: Any, spec: str = ".2f") -> str:
    return (
        "–"
        if value is None or (isinstance(value, float) and math.isnan(value))
        else format(value, spec).replace("-", "−")
    )
