"""A page says so as soon as a stage changes what it was made from, in case the run stops before it is written anew."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from shiftset.io.files import atomic
from shiftset.project.receipts import hash_paths
from shiftset.project.stages import Stage
from shiftset.schema.workspace import Workspace

START = b"<main>"
NOTICE = (
    b'<p class="notice" id="outdated" role="alert"><b>This page is out of date.</b> The workspace has changed since it '
    b"was written. <code>shiftset run</code> writes it anew.</p>"
)


@contextmanager
def marking_pages(work: Workspace, stage: Stage, stages: Iterable[Stage]) -> Iterator[None]:
    """Around the replacing of a stage's outputs. DVC sees that a marked page has changed, so it is always rewritten."""
    watched = {
        page: _read_by(reader, stage)
        for reader in stages
        for page in reader.outs
        if page in (work.review_page, work.report, work.report_no_photos) and page.exists()
    }
    before = {page: hash_paths(work, paths) for page, paths in watched.items()}
    yield
    for page, paths in watched.items():
        if hash_paths(work, paths) != before[page]:
            _mark(page)


def _read_by(reader: Stage, stage: Stage) -> list[Path]:
    """The parts of a stage's present outputs that another reads."""
    whole = [out for out in stage.outs if any(out.is_relative_to(dep) for dep in reader.deps)]
    parts = [dep for dep in reader.deps if any(dep.is_relative_to(out) for out in stage.outs)]
    return [path for path in (*whole, *parts) if path.exists()]


def _mark(page: Path) -> None:
    content = page.read_bytes()
    if NOTICE not in content:
        with atomic(page) as temporary:
            temporary.write_bytes(content.replace(START, START + NOTICE, 1))
