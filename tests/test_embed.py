import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import open_clip
import pytest
import torch
from PIL import Image

from helpers import cli, picture, stages
from shiftset import ShiftsetError
from shiftset.core.files import hash_files
from shiftset.core.params import Embed
from shiftset.embed import encoder, tower
from shiftset.embed.clip import encode_text, load_clip
from shiftset.embed.service import Embedder

DEFAULT = "ViT-B-32-quickgelu", "openai"
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


def photos(folder, count):
    files = [str(folder / f"{number}.jpg") for number in range(count)]
    for number, file in enumerate(files):
        picture(number, (260 + number % 7 * 20, 240)).save(file, quality=92, subsampling=0)
    return files


def embed(settings, files):
    embedder, hashes = Embedder(settings), hash_files(files)
    arrays, problems = embedder.collect(dict(zip(hashes, files)), hashes)
    return arrays, [problems.get(digest, "") for digest in hashes], embedder.computed


def same(a, b):
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)


def plain_open_clip(name, pretrained, files):
    model = load_clip(name, pretrained)
    transform = open_clip.transform.image_transform_v2(
        open_clip.transform.PreprocessCfg(**model.visual.preprocess_cfg), False
    )
    return model.encode_image(torch.stack([transform(Image.open(file)) for file in files]), normalize=True).numpy()


@pytest.mark.parametrize(
    ("device", "precision", "decoder"),
    [
        ("cpu", "auto", "pillow"),
        ("cpu", "float32", "device"),
        pytest.param("cuda", "auto", "pillow", marks=cuda),
        pytest.param("cuda", "auto", "device", marks=cuda),
    ],
)
def test_embeddings_are_open_clips(tmp_path, device, precision, decoder):
    files = photos(tmp_path, 6)
    ours = embed(Embed(device=device, precision=precision, decoder=decoder), files)[0]["embedding"]
    assert (ours * plain_open_clip(*DEFAULT, files)).sum(axis=1).min() >= 0.999


def test_shortened_text_is_open_clips():
    texts = ["a photo of a frog, with dead leaves on the ground as the background", "snow"]
    theirs = load_clip(*DEFAULT).encode_text(open_clip.tokenize(texts), normalize=True).numpy()
    np.testing.assert_allclose(encode_text(*DEFAULT, texts), theirs, atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_the_path_without_onednn_on_another_architecture(tiny, tmp_path, monkeypatch, dtype):
    """This is the code that CUDA and MPS run."""
    monkeypatch.setattr(tower, "has_onednn", lambda device: False)
    monkeypatch.setattr(encoder, "pick_dtype", lambda *_: dtype)
    encoder._encoder.cache_clear()
    ours = embed(tiny, files := photos(tmp_path, 4))[0]["embedding"]
    encoder._encoder.cache_clear()
    np.testing.assert_allclose(
        ours, plain_open_clip(tiny.model, None, files), atol=1e-5 if dtype == torch.float32 else 5e-3
    )


def test_a_photo_gives_the_same_bytes_in_any_batch(tmp_path):
    files = photos(tmp_path, 11)
    shutil.copytree(os.environ["SHIFTSET_CACHE"], tmp_path / "a", ignore=shutil.ignore_patterns("photos-*"))
    whole = embed(Embed(cache=str(tmp_path / "a")), files)[0]
    shutil.copytree(tmp_path / "a", tmp_path / "b", ignore=shutil.ignore_patterns("photos-*"))
    embed(Embed(cache=str(tmp_path / "b")), files[:4:-1])
    pieced, _, computed = embed(Embed(cache=str(tmp_path / "b")), files)
    assert computed == 5
    assert same(whole, pieced)


def test_the_cache_goes_by_content_and_mends_itself(tiny, tmp_path):
    first = embed(tiny, files := photos(tmp_path, 5))[0]
    files[0] = str(Path(files[0]).rename(tmp_path / "renamed.jpg"))
    assert embed(tiny, files)[2] == 0
    for damage in (
        lambda data: data[: len(data) // 2],
        lambda data: data[:9000] + bytes(50) + data[9050:],
        lambda _: b"",
    ):
        for file in Path(tiny.cache).rglob("*.npz"):
            file.write_bytes(damage(file.read_bytes()))
        again, _, computed = embed(tiny, files)
        assert computed == 5
        assert same(first, again)


def test_two_runs_share_a_cache(tiny, tmp_path):
    files = photos(tmp_path, 40)
    with ThreadPoolExecutor() as pool:
        one, other = pool.map(lambda _: embed(tiny, files)[0], range(2))
    later, _, computed = embed(tiny, files)
    assert same(one, other)
    assert same(one, later)
    assert computed == 0


@pytest.mark.parametrize(
    ("decoder", "device"), [("pillow", "cpu"), ("device", "cpu"), pytest.param("device", "cuda", marks=cuda)]
)
def test_a_bad_file_costs_that_file_only(tiny, tmp_path, decoder, device):
    files = photos(tmp_path, 6)
    data = Path(files[1]).read_bytes()
    Path(files[1]).write_bytes(data[:3000])
    Path(files[2]).write_bytes(data[:170] + b"\xff\xd9")
    picture(9).convert("P").save(files[3], "PNG")
    arrays, problems, _ = embed(tiny.model_copy(update={"decoder": decoder, "device": device}), files)
    assert [bool(problem) for problem in problems] == [False, True, True, False, False, False]
    np.testing.assert_allclose(np.linalg.norm(arrays["embedding"], axis=1), [1, 0, 0, 1, 1, 1], atol=1e-5)


def test_running_out_of_memory_lowers_the_batch(tiny, tmp_path, monkeypatch):
    forward, files = tower.Tower.__call__, photos(tmp_path, 7)

    def cramped(self, views):
        if len(views) > 2:
            raise torch.OutOfMemoryError
        return forward(self, views)

    monkeypatch.setattr(tower.Tower, "__call__", cramped)
    ours = embed(tiny, files)[0]["embedding"]
    encoder._encoder.cache_clear()
    assert (ours * plain_open_clip(tiny.model, None, files)).sum(axis=1).min() > 0.999


def test_a_photo_changed_since_scan_cannot_poison_the_cache(tiny, tmp_path):
    with pytest.raises(ShiftsetError, match="has changed"):
        Embedder(tiny).collect({"0" * 64: photos(tmp_path, 1)[0]}, ["0" * 64])


@pytest.mark.parametrize(
    ("name", "pretrained", "message"),
    [
        ("ViT-B-32-quickgelu", None, "never runs on random weights"),
        ("ViT-B-32-quickgelu", "opnai", "Did you mean openai"),
        ("ViT-B-32", "openai", "Set embed.model to ViT-B-32-quickgelu"),
        ("VitB-32", "openai", "Did you mean ViT-B-32"),
        ("RN50", "openai", "patch tokens"),
        ("convnext_base", "laion400m_s13b_b51k", "patch tokens"),
    ],
)
def test_unfit_models_are_refused(name, pretrained, message):
    with pytest.raises(ShiftsetError, match=message):
        load_clip(name, pretrained)


def test_a_folder_without_weights_is_refused(tiny_clip, tmp_path):
    shutil.copy(Path(tiny_clip.partition(":")[2], "open_clip_config.json"), tmp_path)
    with pytest.raises(ShiftsetError, match="Cannot load the weights"):
        load_clip(f"local-dir:{tmp_path}", None)


def test_without_a_hub_cached_weights_work_and_missing_ones_are_named(work, tmp_path, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        assert "trained on" in cli("train", "resnet", cwd=work.root, timeout=120)
        picture(0).save(next(work.root.glob("synthetic/val/*")) / "new.jpg")
        stages(work, "scan")
        assert "1 photos embedded" in cli("embed", cwd=work.root, timeout=120)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "no weights"))
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        output = cli("embed", "--set", f"embed.cache={tmp_path}", cwd=work.root, ok=False)
    assert output.count("Error") == 1
    assert "Cannot load the weights" in output


def test_impossible_limits_and_lost_disks_stop_the_run(work, tiny):
    changes = {"embed.model": tiny.model, "embed.cache": tiny.cache}
    with pytest.raises(ShiftsetError, match=r"largest cluster\.size_min that fits is 69;"):  # 713 photos, less 2%
        stages(work, "embed", changes=changes | {"cluster.size_min": 70})
    assert not Path(tiny.cache).exists()
    for photo in sorted(work.root.glob("synthetic/val/*/*"))[::3]:
        photo.write_bytes(photo.read_bytes()[:900])
    with pytest.raises(ShiftsetError, match="lost disk"):
        stages(work, "scan", "embed", changes=changes)


def test_dask_equals_one_machine_even_when_a_worker_dies(tiny, tmp_path):
    from distributed import Client, LocalCluster

    files = photos(tmp_path, 700)
    hashes, found = hash_files(files), {}
    local = embed(tiny, files)[0]
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster, Client(cluster) as client:
        start = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, "--host", "127.0.0.1"]
        workers = [subprocess.Popen([*start, "--nthreads=1", "--no-nanny", "--no-dashboard"]) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)

            def receive(done, arrays):
                workers[0].kill()
                found.update({digest: {name: arrays[name][row] for name in arrays} for row, digest in enumerate(done)})

            spread = tiny.model_copy(update={"scheduler": cluster.scheduler_address, "cache": str(tmp_path / "other")})
            Embedder(spread).photos(dict(zip(hashes, files)), receive)
            assert (workers[0].wait(), workers[1].poll()) == (-signal.SIGKILL, None)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert same(local, {name: np.stack([found[digest][name] for digest in hashes]) for name in local})
    assert embed(spread.model_copy(update={"scheduler": None}), files)[2] == 0
