import json
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import open_clip
import pandas as pd
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from helpers import REPOSITORY, SHIFTSET, command, picture, stages
from shiftset import ShiftsetError
from shiftset.corpus import embed as stage
from shiftset.corpus.stores import further_store, remove_stale_stores
from shiftset.encoders import judge, workers
from shiftset.encoders.embedder import Embedder
from shiftset.encoders.libraries import load_clip
from shiftset.encoders.running import start_encoder
from shiftset.encoders.spec import Spec
from shiftset.io.files import write_json
from shiftset.io.hashes import hash_files
from shiftset.models.stored import Card
from shiftset.params import Embed, Params
from shiftset.params.models import DINO, Encoder
from shiftset.schema.features import Features
from shiftset.schema.workspace import Workspace

RESIZING = 2e-3  # what an embedding may move because torch and Pillow round a few pixels differently
DEFAULT = "ViT-B-32-quickgelu", "openai"
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


def photos(folder, count):
    files = [str(folder / f"{number}.jpg") for number in range(count)]
    for number, file in enumerate(files):
        picture(number, (260 + number % 7 * 20, 240)).save(file, quality=92, subsampling=0)
    return files


def saved_by_timm(folder, architecture, **preprocessing):
    """A small seeded model in a folder, laid out as on the hub."""
    torch.manual_seed(0)
    model = timm.create_model(architecture).train()
    model(torch.randn(4, *model.pretrained_cfg["input_size"]))  # gives BatchNorm statistics of its own
    save_file(model.state_dict(), folder / "model.safetensors")
    config = {"architecture": architecture, "pretrained_cfg": model.pretrained_cfg | preprocessing}
    write_json(folder / "config.json", config)
    return Encoder(name=f"local-dir:{folder}")


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    return saved_by_timm(tmp_path_factory.mktemp("resnet"), "test_resnet", crop_pct=0.8, interpolation="bilinear")


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    return saved_by_timm(tmp_path_factory.mktemp("vit"), "test_vit", crop_mode="squash", mean=[0.2, 0.4, 0.6])


def changed(settings, **changes):
    return settings.model_copy(update={name: value and str(value) for name, value in changes.items()})


def embed(settings, files, further=None):
    embedder, hashes = Embedder(settings, further), hash_files(files)
    arrays, problems = embedder.collect(dict(zip(hashes, files)), hashes)
    return arrays, [problems.get(digest, "") for digest in hashes], embedder.computed


def same(a, b):
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)


@torch.no_grad()
def plain_open_clip(name, pretrained, files, **options):
    model, transform = open_clip.create_model_from_pretrained(name, pretrained, **options)
    batch = torch.stack([transform(Image.open(file)) for file in files])
    return model.eval().encode_image(batch, normalize=True).numpy()


@torch.no_grad()
def plain_timm(name, files, size=None, **options):
    model = timm.create_model(name, pretrained=True, num_classes=0, **options).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model, {"img_size": size}))
    return torch.nn.functional.normalize(model(torch.stack([transform(Image.open(file)) for file in files]))).numpy()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=cuda)])
@pytest.mark.parametrize(("precision", "least"), [("auto", 0.99), ("float32", 0.9995)])
@pytest.mark.slow
def test_the_default_encoders_give_their_libraries_embeddings(tmp_path, device, precision, least):
    files, settings = photos(tmp_path, 4), Embed(device=device, precision=precision)
    assert (embed(settings, files)[0]["embedding"] * plain_open_clip(*DEFAULT, files)).sum(axis=1).mean() >= least
    ours = embed(settings, files, Encoder(name=DINO))[0]["embedding"]
    assert (ours * plain_timm(DINO, files, 224, img_size=224)).sum(axis=1).mean() >= least


def test_text_is_open_clips_and_the_same_bytes_in_any_batch_and_on_any_threads(tmp_path):
    texts = ["a photo of a frog, with dead leaves on the ground as the background", "snow"]
    texts += [f"{number} birds" for number in range(10)]
    model = open_clip.create_model_from_pretrained(*DEFAULT, return_transform=False).eval().requires_grad_(False)
    embedder, before = Embedder(Embed(cache=str(tmp_path))), torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        together = embedder.text(texts)
        torch.set_num_threads(3)
        apart = np.concatenate([embedder.text([text]) for text in texts])
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(before)
    assert np.array_equal(together, apart)
    np.testing.assert_allclose(together, model.encode_text(open_clip.tokenize(texts), normalize=True), atol=1e-5)


def test_where_nothing_is_resized_the_embeddings_agree_to_rounding(tiny, vit, tmp_path, capsys):
    exact, file = changed(tiny, precision="float32"), str(tmp_path / "photo.png")
    side = open_clip.create_model(tiny.model).visual.image_size[0]
    picture(0, (side + 20, side)).save(file)
    np.testing.assert_allclose(
        embed(exact, [file])[0]["embedding"], plain_open_clip(tiny.model, None, [file]), atol=1e-5
    )

    side = int(160 / timm.create_model(vit.name).pretrained_cfg["crop_pct"])  # what timm resizes to before it crops
    picture(1, (side, side)).save(file)
    np.testing.assert_allclose(embed(exact, [file], vit)[0]["embedding"], plain_timm(vit.name, [file]), atol=1e-5)
    assert capsys.readouterr().err.count("by OpenVINO in float32") == 2  # neither has fallen back to torch


@pytest.mark.parametrize("size", [None, 96])
def test_further_encoders_use_their_own_preprocessing(tiny, resnet, vit, tmp_path, size):
    files, exact = photos(tmp_path, 3), changed(tiny, precision="float32")
    expected = {
        resnet.name: plain_timm(resnet.name, files, size),
        vit.name: plain_timm(vit.name, files, size, img_size=size),
        tiny.model: plain_open_clip(tiny.model, None, files, force_image_size=size),
    }
    for name, theirs in expected.items():
        arrays = embed(exact, files, Encoder(name=name, size=size))[0]
        assert list(arrays) == (["embedding", "attention"] if name == vit.name else ["embedding"])
        assert arrays["embedding"].dtype == np.float32
        np.testing.assert_allclose(arrays["embedding"], theirs, atol=RESIZING)


def test_a_checkpoint_of_siglip_gets_siglips_preprocessing(monkeypatch):
    asked = {}
    monkeypatch.setattr(
        open_clip, "create_model_from_pretrained", lambda *_, **given: asked.update(given) or torch.nn.Identity()
    )
    load_clip("ViT-B-16-SigLIP", __file__)
    assert (asked["image_mean"], asked["image_resize_mode"]) == ((0.5, 0.5, 0.5), "squash")


@pytest.mark.parametrize("classes", [0, 7])
def test_a_checkpoint_may_have_other_classes_but_may_lack_no_weight(tiny, tmp_path, classes):
    torch.manual_seed(1)
    weights, path = timm.create_model("test_resnet", num_classes=classes).state_dict(), tmp_path / "own.safetensors"
    save_file(weights, path)
    files, own = photos(tmp_path, 2), Encoder(name="test_resnet", pretrained=str(path))
    theirs = plain_timm("test_resnet", files, pretrained_cfg_overlay={"file": str(path)})
    np.testing.assert_allclose(
        embed(changed(tiny, precision="float32"), files, own)[0]["embedding"], theirs, atol=RESIZING
    )

    record = Embedder(tiny, own).spec
    save_file({key: value for key, value in weights.items() if key != "conv1.0.weight"}, path)
    with pytest.raises(ShiftsetError, match=r"Missing key.*conv1\.0\.weight"):
        embed(tiny, files, own)
    with pytest.raises(ShiftsetError, match="is not the file that was embedded with"):
        Embedder.as_recorded(record, tiny)


def test_a_folder_that_lacks_a_weight_is_refused(tiny, tmp_path):
    broken = saved_by_timm(tmp_path, "test_vit")
    weights = load_file(tmp_path / "model.safetensors")
    save_file({key: value.clone() for key, value in weights.items() if key != "cls_token"}, tmp_path / "less")
    (tmp_path / "less").replace(tmp_path / "model.safetensors")
    with pytest.raises(ShiftsetError, match=r"Missing key.*cls_token"):
        embed(tiny, [str(tmp_path / "config.json")], broken)


@pytest.mark.parametrize(
    ("name", "pretrained", "settled"),
    [
        (DINO, None, {"family": "timm", "size": 224, "reads_text": False}),
        ("vit_base_patch14_reg4_dinov2", None, {"pretrained": "lvd142m", "size": 224}),
        ("resnet50", "a1_in1k", {"family": "timm", "pretrained": "a1_in1k", "size": None}),
        ("convnext_base.fb_in22k_ft_in1k_384", None, {"family": "timm", "size": None}),
        ("convnext_base", "fb_in1k", {"family": "timm"}),
        ("convnext_base", None, {"family": "timm"}),
        ("convnext_base", "laion400m_s13b_b51k", {"family": "open_clip", "reads_text": True}),
        ("ViT-B-16-SigLIP", "webli", {"family": "open_clip", "size": None, "reads_text": False}),
    ],
)
def test_a_record_settles_the_library_the_size_and_text(tiny, name, pretrained, settled):
    record = Embedder(changed(tiny, precision="float32"), Encoder(name=name, pretrained=pretrained)).spec.record()
    assert record.items() >= (settled | {"model": name}).items()
    again = Embedder.as_recorded(Spec.from_record(json.loads(json.dumps(record))), tiny)
    assert (again.spec.record(), again.reads_text) == (record, record["reads_text"])


def test_text_needs_a_text_tower(tiny, vit):
    np.testing.assert_array_equal(
        Embedder(tiny, Encoder(name=tiny.model)).text(["snow"]), Embedder(tiny).text(["snow"])
    )
    with pytest.raises(ShiftsetError, match="cannot embed text"):
        Embedder(tiny, vit).text(["snow"])


def test_a_record_of_format_1_is_the_judge():
    record = Spec.from_record(Card.load(REPOSITORY / "tests/stored/1/clip").state["encoder"])
    old = Embedder.as_recorded(record, Embed(model="ViT-L-14", precision="float32"))
    assert old.reads_text
    assert old.notes.folder == Embedder(Embed()).notes.folder


def run_stage(folder, settings, encoders):
    """Run embed on the photos in `folder`, of which the last is an extra photo."""
    work, files = Workspace(folder), sorted(folder.glob("*.jpg"))
    rows = pd.DataFrame({"path": [file.name for file in files], "sha256": hash_files(list(map(str, files)))})
    write_json(work.source, {"root": ".", "layout": "nested", "include": None})
    write_json(work.extra_folders, {"far": "."})
    rows[:-1].assign(environment="here", included=True).to_parquet(work.photos)
    rows[-1:].assign(set="far")[["set", "path", "sha256"]].to_parquet(work.extra_photos)
    shutil.rmtree(work.store(None), ignore_errors=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Params, "encoders", lambda _: encoders)
        return work, stage.run(work, work, Params(embed=settings))


def test_a_further_store_is_filled_when_asked_for_and_leaves_the_judge_alone(tiny, resnet, vit, tmp_path):
    files = photos(tmp_path, 6)
    Path(files[2]).write_bytes(b"no photo")
    work, summary = run_stage(tmp_path, tiny, [resnet, vit, resnet])
    assert summary == "5 photos embedded, 0 from the cache, 1 unreadable."
    assert not work.further_stores.exists()
    judges = {path: path.read_bytes() for path in work.store(None).rglob("*.*")}

    hashes = hash_files(files)
    for store in [work.store(None), further_store(work, tiny, resnet), further_store(work, tiny, vit)]:
        stored = np.concatenate([Features(store / part)["embedding"] for part in ("photos", "extra")])
        np.testing.assert_allclose(np.linalg.norm(stored, axis=1), [1, 1, 0, 1, 1, 1], atol=1e-2)
        assert Features(store / "photos").problems().tolist() == ["", "", "not an image", "", ""]
        recorded = Embedder.as_recorded(Spec.read(store / "model.json"), changed(tiny, model="another"))
        assert np.array_equal(recorded.collect(dict(zip(hashes, files)), hashes)[0]["embedding"], stored)
    assert judges == {path: path.read_bytes() for path in judges}


def test_a_further_store_follows_the_scan_and_the_precision(tiny, vit, tmp_path, monkeypatch):
    files = photos(tmp_path, 4)
    work, _ = run_stage(tmp_path, tiny, [vit])
    before = np.array(Features(further_store(work, tiny, vit) / "photos")["embedding"])
    Path(files[0]).unlink()
    run_stage(tmp_path, tiny, [vit])
    assert np.array_equal(Features(further_store(work, tiny, vit) / "photos")["embedding"], before[1:])
    exact = changed(tiny, precision="float32")
    assert Spec.read(further_store(work, exact, vit) / "model.json").precision == "float32"

    monkeypatch.setattr(Params, "encoders", lambda _: [vit])
    remove_stale_stores(work, Params(embed=exact))
    assert work.store(vit).exists()
    remove_stale_stores(work, Params(embed=tiny))
    assert not work.store(vit).exists()


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"name": "vit_smal_patch14_dinov2.lvd142m"}, f"Did you mean {DINO}"),
        ({"name": "vit_small_patch14_dinov2.lvd142"}, "Did you mean lvd142m"),
        ({"name": "dinov2"}, "dinov2.lvd142m"),
        ({"name": "imageomics/bioclip"}, "Did you mean hf-hub:imageomics/bioclip"),
        ({"name": "ViT-B-16-SigLIP"}, "never runs on random weights. Choose from webli"),
        ({"name": "ViT-B-16", "pretrained": "openai"}, "to ViT-B-16-quickgelu"),
        ({"name": "resnet50", "pretrained": "lost.pt"}, "lost.pt is neither a file nor weights"),
        ({"name": "vit_giant_patch14_224"}, "never runs on random weights"),
        ({"name": "local-dir:nowhere"}, "offers neither"),
        ({"name": "local-dir:nowhere", "pretrained": "openai"}, "brings its own weights"),
    ],
)
def test_a_bad_encoder_is_refused_before_anything_is_embedded(tiny, tmp_path, bad, message):
    photos(tmp_path, 2)
    with pytest.raises(ShiftsetError, match=message):
        run_stage(tmp_path, tiny, [Encoder(**bad)])
    assert not list(Path(tiny.cache).rglob("photos-*"))


def test_a_size_that_the_model_cannot_take_is_refused(tiny, vit, tmp_path):
    with pytest.raises(ShiftsetError, match=r"its size|at 8 px"):
        embed(tiny, photos(tmp_path, 2), vit.model_copy(update={"size": 8}))
    assert not list(Path(tiny.cache).rglob("photos-*"))


def test_a_photo_that_only_one_store_could_hold_stops_the_run(tiny, vit, tmp_path):
    files = photos(tmp_path, 3)
    work, _ = run_stage(tmp_path, tiny, [vit])
    Path(files[0]).unlink()
    for _ in range(2):  # what the first try left is not taken for a whole store
        with pytest.raises(ShiftsetError, match="cannot be read now"):
            further_store(work, tiny, vit)


def test_a_very_long_photo_is_cut_before_it_is_resized(tiny, resnet, tmp_path):
    picture(0, (30_000, 2)).save(file := str(tmp_path / "long.png"))
    assert np.linalg.norm(embed(tiny, [file], resnet)[0]["embedding"]) == pytest.approx(1)


@pytest.mark.parametrize("further", [None, Encoder(name=DINO)])
@pytest.mark.slow
def test_a_photo_gives_the_same_bytes_in_any_batch_and_on_any_threads(tmp_path, monkeypatch, further):
    """The second cache converts and calibrates anew."""
    files = photos(tmp_path, 11)
    whole = embed(Embed(cache=str(tmp_path / "a")), files, further)[0]
    shutil.copytree(tmp_path / "a", tmp_path / "b", ignore=shutil.ignore_patterns("photos-*", "model-*"))
    monkeypatch.setattr(workers, "cores", lambda: 1)
    embed(Embed(cache=str(tmp_path / "b")), files[:4:-1], further)
    pieced, _, computed = embed(Embed(cache=str(tmp_path / "b")), files, further)
    assert computed == 5
    assert same(whole, pieced)


def test_nan_is_never_stored(tiny, tmp_path, monkeypatch):
    forward = judge.SceneCues.forward

    def fails_on_plain_photos(self, inputs):
        contrast = (inputs - inputs[:, :, :1, :1]).abs().sum(dim=(1, 2, 3))
        return forward(self, inputs) | {"area": contrast / contrast}

    monkeypatch.setattr(judge.SceneCues, "forward", fails_on_plain_photos)
    monkeypatch.setattr(workers, "_latest", {})  # no other test may get this encoder
    Image.new("RGB", (90, 90), "white").save(white := str(tmp_path / "white.png"))
    with pytest.raises(ShiftsetError, match="not finite, even in float32"):
        embed(tiny, [white])
    assert not list(Path(tiny.cache).rglob("photos-*"))


@pytest.mark.slow
def test_a_camera_photo_gives_the_embedding_of_its_full_decoding(tmp_path):
    files = [str(tmp_path / f"{number}.jpg") for number in range(2)]
    for file, size in zip(files, [(4000, 3000), (2047, 2731)]):
        picture(size[0], size).save(file, quality=90)
    ours = embed(Embed(precision="float32"), files)[0]["embedding"]
    assert (ours * plain_open_clip(*DEFAULT, files)).sum(axis=1).min() >= 0.999


@torch.no_grad()
def test_the_scene_cues_follow_from_open_clips_own_intermediates(tiny, tmp_path):
    ours = embed(changed(tiny, precision="float32"), files := photos(tmp_path, 2))[0]
    model, transform = open_clip.create_model_from_pretrained(tiny.model)
    visual, inputs = model.eval().visual, torch.stack([transform(Image.open(file)) for file in files])
    tokens = visual.forward_intermediates(inputs, output_fmt="NLC")["image_intermediates"][1]  # two blocks of three
    last = visual.transformer.resblocks[-1]
    alone = last.attention(last.ln_1(tokens), attn_mask=torch.eye(64, dtype=torch.bool))  # each attends to itself
    patches = torch.nn.functional.normalize(visual.ln_post(last.ls_1(alone)) @ visual.proj, dim=-1)
    outer = [cell for cell in range(64) if cell // 8 in (0, 7) or cell % 8 in (0, 7)]
    np.testing.assert_allclose(ours["surround"], patches[:, outer].mean(dim=1), atol=RESIZING)
    texture = torch.nn.functional.layer_norm(tokens, [64])[:, outer].mean(dim=1)
    np.testing.assert_allclose(ours["texture"], texture, atol=5 * RESIZING)


@cuda
def test_a_card_gives_the_cpus_features_in_any_batch(tmp_path):
    files = photos(tmp_path, 300)
    Path(files[7]).write_bytes(b"no photo")
    on_card, problems, _ = embed(Embed(device="cuda", cache=str(tmp_path / "a")), files)
    assert [row for row, problem in enumerate(problems) if problem] == [7]
    few = embed(Embed(device="cuda", cache=str(tmp_path / "b")), files[-5:])[0]
    assert same(few, {name: rows[-5:] for name, rows in on_card.items()})
    on_cpu = embed(Embed(device="cpu", precision="float32", cache=str(tmp_path / "c")), files[-5:])[0]
    assert np.array_equal(few["pixels"], on_cpu["pixels"])
    assert (few["embedding"] * on_cpu["embedding"]).sum(axis=1).min() >= 0.995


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


def test_a_bad_file_costs_that_file_only(tiny, tmp_path):
    files = photos(tmp_path, 6)
    data = Path(files[1]).read_bytes()
    Path(files[1]).write_bytes(data[:3000])
    Path(files[2]).write_bytes(data[:170] + b"\xff\xd9")
    picture(9).convert("P").save(files[3], "PNG")
    arrays, problems, _ = embed(tiny, files)
    assert [bool(problem) for problem in problems] == [False, True, True, False, False, False]
    np.testing.assert_allclose(np.linalg.norm(arrays["embedding"], axis=1), [1, 0, 0, 1, 1, 1], atol=1e-5)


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
        Embedder(Embed(model=name, pretrained=pretrained)).text(["snow"])


def test_a_folder_without_weights_is_refused(tiny_clip, tmp_path):
    shutil.copy(Path(tiny_clip.partition(":")[2], "open_clip_config.json"), tmp_path)
    with pytest.raises(ShiftsetError, match="Cannot load the weights"):
        Embedder(Embed(model=f"local-dir:{tmp_path}")).text(["snow"])


@pytest.mark.slow
def test_without_a_hub_cached_weights_work_and_missing_ones_are_named(work, tmp_path, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        assert "trained on" in command(*SHIFTSET, "train", "resnet", cwd=work.root, timeout=120)
        picture(0).save(next(work.root.glob("synthetic/val/*")) / "new.jpg")
        stages(work, "scan")
        assert "1 photos embedded" in command(*SHIFTSET, "embed", cwd=work.root, timeout=120)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "no weights"))
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        output = command(*SHIFTSET, "embed", "--set", f"embed.cache={tmp_path}", cwd=work.root, ok=False)
    assert output.count("Error") == 1
    assert "Cannot load the weights" in output


def test_impossible_limits_and_lost_disks_stop_the_run(work, tiny, monkeypatch):
    changes = {"embed.model": tiny.model, "embed.cache": tiny.cache}
    monkeypatch.setattr(Params, "encoders", lambda _: [])
    with pytest.raises(ShiftsetError, match=r"largest cluster\.size_min that fits is 46;"):  # 471 photos, less 2%
        stages(work, "embed", changes=changes | {"cluster.size_min": 70})
    assert not Path(tiny.cache).exists()
    for photo in sorted(work.root.glob("synthetic/val/*/*"))[::3]:
        photo.write_bytes(photo.read_bytes()[:900])
    with pytest.raises(ShiftsetError, match="lost disk"):
        stages(work, "scan", "embed", changes=changes)


def test_without_openvino_torch_embeds_under_a_key_of_its_own(tiny, tmp_path):
    """The script sees this environment's packages, less OpenVINO's."""
    installed, lean = Path(torch.__file__).parents[1], tmp_path / "packages"
    lean.mkdir()
    for package in installed.iterdir():
        if not package.name.startswith("openvino"):
            (lean / package.name).symlink_to(package)
    files = photos(tmp_path, 2)
    script = f"""
import sys
sys.path = [{str(lean)!r} if folder == {str(installed)!r} else folder for folder in sys.path]
import numpy, shiftset.params, test_embed
settings = shiftset.params.Embed(**{tiny.model_dump()!r})
numpy.save({str(tmp_path / "found.npy")!r}, test_embed.embed(settings, {files!r})[0]["embedding"])
"""
    said = command(sys.executable, "-c", script, cwd=REPOSITORY / "tests")
    assert "by torch in float32" in said
    assert "OpenVINO" not in said
    np.testing.assert_allclose(np.load(tmp_path / "found.npy"), plain_open_clip(tiny.model, None, files), atol=RESIZING)
    assert not Embedder(changed(tiny, precision="float32")).cache.folder.exists()


def test_a_worker_with_other_code_is_refused(tiny, vit):
    job = Embedder(tiny, vit).job()
    assert start_encoder(job).name == vit.name
    with pytest.raises(ShiftsetError, match="another version"):
        start_encoder(replace(job, key="from other code"))


@pytest.mark.slow
def test_dask_equals_one_machine_even_when_a_worker_dies(tiny, resnet, tmp_path):
    from distributed import Client, LocalCluster

    files = photos(tmp_path, 200)
    hashes, found = hash_files(files), {None: {}, resnet: {}}
    local = {further: embed(tiny, files, further)[0] for further in found}
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster, Client(cluster) as client:
        start = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address, "--host", "127.0.0.1"]
        children = [subprocess.Popen([*start, "--nthreads=1", "--no-nanny", "--no-dashboard"]) for _ in range(2)]
        try:
            client.wait_for_workers(2, timeout=120)

            def receive(rows, done, arrays):
                children[0].kill()
                for row, digest in enumerate(done):
                    rows[digest] = {name: arrays[name][row] for name in arrays}

            spread = tiny.model_copy(update={"scheduler": cluster.scheduler_address, "cache": str(tmp_path / "other")})
            for further, rows in found.items():
                Embedder(spread, further).photos(dict(zip(hashes, files)), partial(receive, rows))
            assert (children[0].wait(), children[1].poll()) == (-signal.SIGKILL, None)
        finally:
            for worker in children:
                worker.kill()
                worker.wait()
    for further, arrays in local.items():
        assert same(arrays, {name: np.stack([found[further][digest][name] for digest in hashes]) for name in arrays})
        assert embed(changed(spread, scheduler=None), files, further)[2] == 0
