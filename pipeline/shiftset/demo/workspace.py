"""The demo's workspace."""

from pathlib import Path

from shiftset.core.console import say
from shiftset.core.errors import ShiftsetError
from shiftset.core.files import atomic
from shiftset.core.tables import write_table
from shiftset.core.workspace import Workspace
from shiftset.demo.sample import draw_sample
from shiftset.project.create import create

SETTINGS = {
    "cluster.size_min": 0.05,
    "split.n_seen_negatives": 3,
    "split.ood_min": 30,
    **{f"train.{model}.batch_size": 16 for model in ("resnet", "resnet_smooth", "vae")},
    **{f"train.{model}.epochs": 10 for model in ("resnet", "resnet_smooth", "vae")},
}


def make_demo(folder: Path) -> Workspace:
    """Make the workspace, or return the one that an earlier demo made, as it is."""
    work = Workspace(folder.resolve())
    if work.demo_truth.exists() and work.params.exists():
        return work
    if work.root.exists() and (not work.root.is_dir() or any(work.root.iterdir())):
        raise ShiftsetError(f"{folder} is not empty, and demo replaces nothing. Name a new folder.")
    with atomic(work.root) as aside:
        truth = draw_sample(tree := aside / "synthetic/val")
        write_table(Workspace(aside).demo_truth, truth)
        create(aside, tree, SETTINGS)
    say(f"Drew {len(truth):,} synthetic photos in {folder}. {work.demo_truth.name} lists the faults planted in them.")
    return work
