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
    pages = [
        page
        for reader in stages
        for page in reader.outs
        if page in (work.review_page, work.report, work.report_no_photos) and page.exists() and _feeds(stage, reader)
    ]
    watched = [out for out in stage.outs if out.exists()] if pages else []
    before = hash_paths(work, watched)
    yield
    if hash_paths(work, watched) != before:
        for page in pages:
            _mark(page)


def _feeds(stage: Stage, reader: Stage) -> bool:
    return any(out.is_relative_to(dep) or dep.is_relative_to(out) for out in stage.outs for dep in reader.deps)


def _mark(page: Path) -> None:
    content = page.read_bytes()
    if NOTICE not in content:
        with atomic(page) as temporary:
            temporary.write_bytes(content.replace(START, START + NOTICE, 1))
