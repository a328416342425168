"""fetch: download, verify and unpack iNaturalist 2021, unless the source is there."""

from filelock import FileLock

from shiftset.io.errors import ShiftsetError
from shiftset.params import Params
from shiftset.schema.workspace import Workspace


def run(work: Workspace, out: Workspace, params: Params) -> str:
    tree = work.locate(params.source.path)
    name = params.source.download
    if tree.exists():
        return f"{params.source.path} is there."
    if name is None or tree.name != name:  # a mistyped path must not start a download of gigabytes
        raise ShiftsetError(
            f"source.path {tree} does not exist. Mend it; or, to download iNaturalist 2021, set source.download to "
            "val or train_mini and source.path to a folder of that name, such as data/inat2021/val. "
            "`make demo` needs no photos."
        )
    if tree.is_symlink():
        raise ShiftsetError(
            f"source.path {tree} links to {tree.readlink()}, which is missing. Mount it, or remove the link."
        )
    if not params.embed.scheduler:
        from shiftset.encoders.hardware import pick_device

        pick_device(params.embed.device)  # a card that cannot run is better found out before the download
    from shiftset.corpus.sources.download import fetch

    tree.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(tree.with_name(f".{name}.lock")):
        if not tree.exists():
            fetch(name, tree)
    return f"downloaded iNaturalist 2021 {name} to {params.source.path}."
