"""Giving the manifests that split.extends names a lasting place, if a run would replace them or git would miss them."""

from dataclasses import dataclass

from shiftset.benchmark.versions import Copy, keep_copy
from shiftset.io.errors import ShiftsetError
from shiftset.schema.design import DESIGN_FILE
from shiftset.schema.workspace import Workspace


@dataclass(frozen=True)
class Keeping:
    """A copy that is yet to be made."""

    work: Workspace
    manifests: Copy
    extends: str  # where it goes, as split.extends then names it

    def apply(self) -> str:
        keep_copy(self.manifests, self.work.locate(self.extends))
        source = self.work.name_of(self.manifests.folder)
        return f"Copied {source} to {self.extends}, which split.extends now names. Keep it with params.yaml."


def plan_keeping(work: Workspace, extends: str) -> Keeping | None:
    """None unless `extends` lies in the workspace's own data."""
    folder = work.manifests_at(extends)
    if not any(folder.resolve().is_relative_to(own.resolve()) for own in (work.manifests, work.replaced)):
        return None
    if not (folder / DESIGN_FILE).is_file():
        raise ShiftsetError(f"split.extends: there are no manifests in {folder} yet. Name an earlier copy, or null.")
    manifests = Copy.read(folder)
    return Keeping(work, manifests, work.name_of(work.versions / manifests.id))
