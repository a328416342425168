import gc
import json
import os
import shutil
from pathlib import Path

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores, and libraries' own threads would spin
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
gc.set_threshold(200_000)  # as the command line does

import pytest
from hypothesis import HealthCheck, settings

from helpers import cli, made_once, read, shared_folder
from shiftset.params import Embed
from shiftset.schema.workspace import Workspace

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The demo runs the real encoders, so whatever builds on it is slow."""
    for item in items:
        if "demo" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session", autouse=True)
def own_surroundings(tmp_path_factory):
    """Keep the tests away from the user's caches and git identity."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("DVC_SITE_CACHE_DIR", "HF_DATASETS_CACHE", "CROISSANT_CACHE"):
            patch.setenv(name, str(tmp_path_factory.mktemp(name.lower())))
        patch.setenv("SHIFTSET_CACHE", str(shared_folder(tmp_path_factory, "cache")))
        if head_start := os.environ.get("SHIFTSET_TEST_CACHE"):  # a cache that `shiftset demo` has filled
            made_once(Path(os.environ["SHIFTSET_CACHE"]), lambda folder: shutil.copytree(head_start, folder))
        for role in ("AUTHOR", "COMMITTER"):
            patch.setenv(f"GIT_{role}_NAME", "test")
            patch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
        patch.setenv("DVC_NO_ANALYTICS", "1")
        yield


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo with the real encoders, and with the networks and the zoom that it leaves out. Tests only read it."""
    kept = os.environ.get("SHIFTSET_TEST_DEMO")  # a folder that holds it from one run of the tests to the next
    changes = ["train.models=resnet,resnet_smooth,vae,clip,dino", "train.dino.zoom=null"]
    for model, epochs in {"resnet": 4, "resnet_smooth": 1, "vae": 1}.items():
        changes += [f"train.{model}.epochs={epochs}", f"train.{model}.batch_size=16"]

    def run(folder):
        printed = cli("demo", folder, *(f"--set={change}" for change in changes), cwd=folder.parent)
        (folder / "printed.txt").write_text(printed)

    folder = Path(kept, "kept demo") if kept else shared_folder(tmp_path_factory, "with space/demo")
    return Workspace(made_once(folder, run))


@pytest.fixture(scope="session")
def truth(demo):
    return read(demo.demo_truth)


@pytest.fixture
def work(demo, tmp_path):
    """A copy of the demo to change."""
    shutil.copytree(demo.root, tmp_path / "work")
    yield Workspace(tmp_path / "work")
    shutil.rmtree(tmp_path / "work")


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    """A small seeded CLIP in a folder. It differs from the default in its activation, layer scale and grid."""
    return f"local-dir:{made_once(shared_folder(tmp_path_factory, 'tiny'), save_tiny_clip)}"


def save_tiny_clip(folder):
    import open_clip
    import torch
    from safetensors.torch import save_file

    vision = {"image_size": 64, "layers": 3, "width": 64, "head_width": 32, "patch_size": 8, "ls_init_value": 0.5}
    config = {"embed_dim": 32, "vision_cfg": vision, "text_cfg": {"width": 16, "heads": 1, "layers": 1}}
    torch.manual_seed(0)
    folder.mkdir()
    save_file(open_clip.CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))


@pytest.fixture
def tiny(tiny_clip, tmp_path):
    return Embed(model=tiny_clip, device="cpu", cache=str(tmp_path / "cache"))
