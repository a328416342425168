"""`check` and the guard, on coloured pictures and a model that goes by their mean colour."""

import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from helpers import cli, picture, read
from shiftset import Benchmark, Guard, ShiftsetError, collect
from shiftset.benchmark.scoring.answers import from_result, from_table
from shiftset.benchmark.scoring.classes import match_classes
from shiftset.evaluate.check import cost_of_unseen, seen_kinds
from shiftset.evaluate.support import fit_for_new_photos, fit_weights, trade_off
from shiftset.io.arrays import unit
from small import COLOURS

pytest_plugins = ["small"]

RGB = np.array([Image.new("RGB", (1, 1), name).getpixel((0, 0)) for name in COLOURS])


def by_colour(images):
    means = np.array([np.mean(image, axis=(0, 1)) for image in images])
    return -np.linalg.norm((means[:, None] - 0.6 * 127) / 0.4 - RGB, axis=2) / 20


def named(images):
    return [COLOURS[place] for place in by_colour(images).argmax(axis=1)]


def coloured(seed, colour, share=0.4):
    drawn = picture(seed, (64, 64))
    return Image.blend(drawn, Image.new("RGB", drawn.size, colour), share)


def draw(folder, colours, seeds, share=0.4):
    for number, colour in enumerate(colours):
        (folder / colour).mkdir(parents=True)
        for seed in seeds:
            coloured(seed + 1000 * number, colour, share).save(folder / colour / f"{seed}.png")
    return folder


@pytest.fixture(scope="module")
def benchmark(finished):
    return Benchmark(finished.root)


@pytest.fixture(scope="module")
def tiny_settings(tiny_clip):
    return {"embed.model": tiny_clip, "clean.second_opinion": None, "embed.device": "cpu"}


def test_every_form_of_answer_gives_the_same(benchmark):
    import torch

    rows = benchmark.rows()
    expected = named([Image.open(benchmark.photos / path) for path in rows["path"]])
    scores = by_colour([Image.open(benchmark.photos / path) for path in rows["path"]])
    forms = [
        (named, None),
        (by_colour, COLOURS),
        (lambda images: torch.tensor(by_colour(images)).softmax(1), dict(enumerate(COLOURS))),
        (lambda images: by_colour(images).argmax(axis=1), {name: place for place, name in enumerate(COLOURS)}),
        (lambda images: [dict(zip(map(str.upper, COLOURS), row)) for row in by_colour(images)], None),
        (lambda images: [dict(enumerate(row)) for row in by_colour(images)], COLOURS),
        (rows[["path"]].assign(prediction=expected)[::-1], None),
        (rows[["path"]].join(pd.DataFrame(scores, columns=COLOURS).add_prefix("logit_class_")), None),
        (rows[["path"]].assign(prediction=scores.argmax(axis=1)), COLOURS),
        (rows[["path"]].join(pd.DataFrame(scores, columns=COLOURS).add_prefix("logit_")), None),
    ]
    for model, classes in forms:
        answers = benchmark.check(model, classes=classes).answers
        assert answers["prediction"].tolist() == expected
        assert answers["mistake"].tolist() == (rows["thing"] != expected).tolist()


def test_the_command_names_a_planted_failure_and_shows_it(small):
    rows = Benchmark(small.root).rows()
    said = rows["thing"].mask(rows["environment_name"] == "south", "<b>teapot")
    lines = pd.DataFrame({"Path": [*rows["path"], "removed.jpg"], "Prediction": [*said, "red"]})
    lines.to_csv(small.root / "mine.csv", index=False, sep=";")
    printed = cli("check", "mine.csv", cwd=small.root)
    slices = read(small.root / "checks/mine/slices.csv")
    assert slices.query("flagged == 1")[["level", "name"]].to_numpy().tolist() == [["environment", "south"]]
    assert slices["mistakes"][0] == (rows["environment_name"] == "south").sum()
    assert all(text in printed for text in ("4 of its 5 answers", "1 lines are of photos that", "Without --trained-on"))
    assert not any(text in printed for text in ("not trained on cost", "chance", "guard keeps"))
    page = (small.root / "checks/mine/check.html").read_text()
    assert (page.count("data:image/jpeg"), "<b>teapot" in page, "&lt;b&gt;teapot" in page) == (6, False, True)
    assert "check.html" in (small.root / "checks/mine/.gitignore").read_text()
    cli("check", "mine.csv", cwd=small.root)
    assert "replaces only its own" in cli("check", "mine.csv", "--out", "data", cwd=small.root, ok=False)


def test_a_model_that_knows_fewer_classes_or_has_them_in_the_wrong_order(benchmark):
    rows = benchmark.rows()
    never_red = rows[["path"]].assign(prediction=rows["thing"].replace("red", "blue"))
    found = benchmark.check(never_red)
    assert all(text in str(found) for text in ("It never answers red", "of the classes that it answers"))
    assert "never answers" not in str(benchmark.check(never_red, classes=COLOURS))
    one_against_the_rest = benchmark.check(rows[["path"]].assign(probability_red=0.01)).answers
    assert one_against_the_rest["mistake"].tolist() == (rows["thing"] == "red").tolist()
    assert set(found.answers.query("left_out != ''")["truth"]) == {"red"}
    assert benchmark.check(never_red, classes=COLOURS).slices.loc[0, ["name", "flagged"]].tolist() == ["red", 1]
    assert "in the right order" in str(benchmark.check(by_colour, classes=COLOURS[::-1]))


def test_training_photos_and_their_versions_are_left_out(benchmark, tmp_path):
    rows = benchmark.rows()
    trained = rows[rows["thing"] != "yellow"].groupby("thing").head(8)
    for number, row in enumerate(trained.itertuples()):
        (tmp_path / "train" / row.thing).mkdir(parents=True, exist_ok=True)
        target = tmp_path / "train" / row.thing / f"{number}.jpg"
        if number % 2:
            shutil.copy(benchmark.photos / row.path, target)
        else:
            Image.open(benchmark.photos / row.path).save(target, quality=90)
    found = benchmark.check(by_colour, tmp_path / "train", classes=COLOURS, out=tmp_path / "out")
    left_out = set(found.answers.query("left_out == 'trained on'")["path"])
    assert left_out == set(rows["path"][rows["group"].isin(trained["group"])])
    assert f"{len(left_out)} photos are copies or relatives" in str(found)
    assert found.answers.groupby("truth")["seen"].mean().to_dict() == {"blue": 1, "green": 1, "red": 1, "yellow": 0}
    assert set(read(tmp_path / "out/guard.csv")["guard"]) == {"the guard", "its own confidence"}
    assert Guard.load(tmp_path / "out/guard").threshold == found.guard.threshold
    (tmp_path / "gone").mkdir()
    with pytest.raises(ShiftsetError, match="photos are missing"):
        Benchmark(benchmark.folder, tmp_path / "gone").check(
            found.answers.query("prediction != ''"), tmp_path / "train"
        )
    with pytest.raises(ShiftsetError, match="No photo is left"):
        benchmark.check(named, benchmark.photos, settings={"source.ranks": ["environment", "thing"]})


def test_seen_means_seen_by_that_model():
    from failing import DESIGN, habitats
    from shiftset.schema.design import kind_names

    rows = habitats(np.random.default_rng(0)).assign(environment=0)
    none = np.full(3, -1)
    by_order = pd.DataFrame({"kind": ["Order 1", "order_2", "order 2"]})
    assert set(rows["order"][seen_kinds(rows, DESIGN, by_order, none) == 1]) == {"order 1", "order 2"}
    assert (seen_kinds(rows, DESIGN, by_order, none) == 0).any()
    in_other_words = pd.DataFrame({"kind": ["order 1", "order 2", "owls"]})
    assert set(seen_kinds(rows, DESIGN, in_other_words, none).dropna()) == {1}
    by_class = pd.DataFrame({"class": ["class 0", "class 1", "class 1"]})
    assert seen_kinds(rows, DESIGN, by_class, none).isna().all()
    assert seen_kinds(rows, DESIGN, by_class, np.array([0, -1, -1])).dropna().tolist() == [1] * 50
    assert seen_kinds(rows, DESIGN, by_class, np.array([0, 1, 2])).value_counts()[1] == 50

    design = type(DESIGN)(kind_of=lambda rows: kind_names(rows, "class", "order"))
    seen = rows["order"].str[6:].astype(int) < 15
    rows = rows.assign(truth=rows["class"], seen=seen)
    random = np.random.default_rng(0)
    for cost in (0, 0.2):
        usual = cost * ~seen + 0.3 * (rows["class"] == "class 0")
        rates = [usual + random.uniform(0, 0.4, 30)[pd.factorize(rows["order"])[0]] for _ in range(30)]
        found = [cost_of_unseen(rows.assign(mistake=random.random(len(rows)) < each), design) for each in rates]
        assert sum(each.low < cost < each.high < each.low + 0.4 for each in found) >= 26
    assert cost_of_unseen(rows.assign(mistake=False, seen=rows["class"] == "class 0"), design) is None


def test_bad_models_get_clear_errors(benchmark, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "unpickled"), "w")

    (tmp_path / "folder").mkdir()
    for name in ("model.pt", "folder/pytorch_model.bin", "folder/config.json"):
        (tmp_path / name).write_bytes(pickle.dumps(Trap()))
    (tmp_path / "mine.py").write_text("def predict(images):\n    return images.size\n")
    (tmp_path / "broken.py").write_text("import absent_library\n")
    for model, classes, message in [
        (lambda images: ["cat"] * len(images), None, r"None of the model's classes \(cat\).*thing: blue"),
        (lambda images: ["red"] * len(images), None, "Only one of the model's classes"),
        (by_colour, ["a", "b", "c", "d"], "None of the model's classes"),
        (by_colour, COLOURS[:3], "4 scores for a photo, and 3 classes"),
        (by_colour, None, "nothing says which class"),
        (lambda images: by_colour(images) * np.nan, COLOURS, r"NaN or infinite for .*\.jpg"),
        (lambda images: [None, *named(images)[1:]], None, "no usable answer"),
        (lambda images: named(images)[:1], None, "one answer for each of 32"),
        (lambda images: "red", None, "is a str"),
        (f"{tmp_path}/mine.py:predict", None, r"predict failed on 32 photos.*AttributeError.*mine\.py, line 2.*a list"),
        (f"{tmp_path}/mine.py:predikt", None, "Did you mean predict"),
        (f"{tmp_path}/broken.py:predict", None, "could not be run: ModuleNotFoundError"),
        (tmp_path / "model.pt", None, "never unpickles"),
        (tmp_path / "folder", None, r"lacks model\.safetensors"),
        ("resnet18.a1_in2k", None, r"Did you mean resnet18\.a1_in1k"),
        (pd.DataFrame({"path": ["who.jpg"], "prediction": "red"}), None, "No path of predictions"),
        (benchmark.rows()[["path"]].assign(ood_score=1), None, "has no answers"),
    ]:
        with pytest.raises(ShiftsetError, match=message):
            benchmark.check(model, classes=classes)
    assert not (tmp_path / "unpickled").exists()


def test_a_timm_folder_gives_timms_own_answers(benchmark, tmp_path):
    import timm
    import torch
    from timm.models._hub import save_for_hf

    torch.manual_seed(0)
    model = timm.create_model("test_resnet", num_classes=4).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    inputs = torch.stack([transform(Image.open(benchmark.photos / path)) for path in benchmark.rows()["path"]])
    with torch.no_grad():
        model.fc.bias -= model(inputs).mean(dim=0)
        expected = [COLOURS[place] for place in model(inputs).argmax(dim=1)]
    save_for_hf(model, tmp_path, model_config={"label_names": COLOURS}, safe_serialization=True)
    assert benchmark.check(tmp_path).answers["prediction"].tolist() == expected
    assert len(set(expected)) > 2


def test_classes_are_matched_however_they_are_spelt():
    levels = ["class", "genus", "species"]
    taxa = [("Aves", "Parus", "major"), ("Aves", "Dendrocopos", "major"), ("Mammalia", "Ursus", "arctos")]
    rows = pd.DataFrame([*taxa, ("Reptilia", "Indet", "Indet")], columns=levels)
    for classes, level, taxa in [
        (["birds", "MAMMAL", "teapot"], "class", [["Aves"], ["Mammalia"]]),
        (["not Aves", "Aves"], "class", [["Mammalia", "Reptilia"], ["Aves"]]),
        (["brown bear, Ursus arctos", "parus_major", "major"], "species", [["Ursus arctos"], ["Parus major"]]),
        (["00012_Aves_Parus_major", "arctos", "Indet"], "species", [["Parus major"], ["Ursus arctos"]]),
    ]:
        matched = match_classes(classes, rows, levels, "")
        assert (matched.level, list(matched.taxa.values())) == (level, taxa)


def test_numbers_that_could_be_names_or_places_are_refused():
    table = pd.DataFrame({"path": ["a", "b"], "prediction": ["2", "1"]})
    with pytest.raises(ShiftsetError, match="names or their places"):
        from_table(table, ["0", "1", "10", "2"], "")
    for column, expected in (("predicted_class", "2"), ("predicted_label", "10")):
        assert from_table(table.rename(columns={"prediction": column}), ["0", "1", "10", "2"], "").said[0] == expected
    digits = [str(digit) for digit in range(10)]
    with pytest.raises(ShiftsetError, match="names or their places"):  # of a task that holds 0 out
        from_table(table, digits[1:], "", names=digits)
    assert from_table(table.assign(prediction=["9", "0"]), digits[1:], "", names=digits).said.tolist() == ["9", "0"]
    assert from_table(table.assign(prediction=["True", "false"]), ["no", "yes"], "").said.tolist() == ["yes", "no"]
    assert from_result([{"a": 0.2, "b": 0.7}, {"c": 0.4}], ["1", "2"], None, "").said.tolist() == ["b", "c"]


@pytest.fixture(scope="module")
def guard(tmp_path_factory, tiny_settings):
    folder = draw(tmp_path_factory.mktemp("trained on"), ["red", "blue"], range(40), 0.6)
    return Guard.fit(folder, settings=tiny_settings)


def test_the_guard_rejects_wrong_answers_and_foreign_photos(guard):
    good = [coloured(seed, "red", 0.6) for seed in range(5000, 5040)]
    foreign = [coloured(seed, "green", 0.6) for seed in range(5000, 5040)]
    for images, answers, least, most in [(good, "red", 0.8, 1), (good, "Blue", 0, 0), (foreign, "red", 0, 0.1)]:
        assert least <= (guard(images, [answers] * 40)["decision"] == "accept").mean() <= most
    table = guard(good + foreign)
    assert set(table["prediction"][:40]) == {"red"}
    curve = guard.curve(table, ["red"] * 40 + ["green"] * 40)
    assert curve.iloc[-1][["kept", "mistakes"]].tolist() == [1, 0]
    assert curve["threshold"].iloc[-1] == table["ood_score"][:40].max()
    assert "far more than" in guard.describe(table)
    assert "far more than" not in guard.describe(table[:40])


def test_images_files_and_folders_get_one_score(guard, tmp_path):
    folder = draw(tmp_path / "new", ["red"], range(7000, 7003), 0.6)
    (folder / "red/broken.png").write_bytes(b"x")
    files = sorted(folder.glob("*/*"))
    expected = guard(folder)
    assert expected["problem"].tolist() == ["", "", "", "not an image"]
    for given in (files, [file.read_bytes() for file in files]):
        np.testing.assert_allclose(guard(given)["ood_score"], expected["ood_score"], atol=0.02)
    turned = Image.open(files[0]).transpose(Image.Transpose.ROTATE_90).convert("RGBA")
    turned.getexif()[0x0112] = 6
    assert guard(turned, "red")["ood_score"].tolist() == guard(files[0], {"red": 0.9})["ood_score"].tolist()
    assert guard([]).empty
    assert guard(files[:2], ["red", "teapot"])["problem"].tolist() == [
        "",
        "its answer is no class of the training photos",
    ]
    for images, answers, message in [
        (np.zeros((64, 64, 3)), None, "PIL images"),
        (files[0], "rde", "no such class. Did you mean red"),
        (files, ["red"], "one answer for each of 4"),
        (files[:1], [0], "holds numbers"),
        (folder, pd.DataFrame({"path": ["red/7000.png"], "prediction": "red"}), "lack 2 photos"),
    ]:
        with pytest.raises(ShiftsetError, match=message):
            guard(images, answers)


def test_a_saved_guard_keeps_its_threshold_and_only_its_own_promise(guard, tmp_path):
    guard.save(tmp_path / "guard")
    again = Guard.load(tmp_path / "guard")
    assert (again.threshold, again.promises) == (guard.threshold, guard.promises)
    assert "keeps at least" in guard.promises[0]
    assert Guard.load(tmp_path / "guard", keep=0.5).threshold < guard.threshold
    again.threshold = -5
    again.save(tmp_path / "guard")
    assert (Guard.load(tmp_path / "guard").threshold, Guard.load(tmp_path / "guard").promises) == (-5, [])
    assert ".png" not in (tmp_path / "guard/guard.json").read_text()
    with pytest.raises(ShiftsetError, match="is not replaced"):
        guard.save(tmp_path)
    with pytest.raises(ShiftsetError, match="is no guard"):
        Guard.load(tmp_path)
    (tmp_path / "guard/guard.safetensors").write_bytes(b"x")
    with pytest.raises(ShiftsetError, match="not a whole guard"):
        Guard.load(tmp_path / "guard")


def test_filter_guards_anyones_model_without_a_workspace(tmp_path, tiny_settings):
    draw(tmp_path / "train", ["red", "blue"], range(40), 0.6)
    draw(tmp_path / "new", ["red"], range(7000, 7002), 0.6)
    (tmp_path / "said.csv").write_text("path,prediction,probability\nred/7001.png,blue,0.9\nred/7000.png,red,0.8\n")
    options = [f"--set={key}={json.dumps(value)}" for key, value in tiny_settings.items()]
    given = "--predictions", "said.csv", "--keep", "1"
    cli("filter", "new", "--trained-on", "train", *given, *options, "--out=a.csv", "--save=guard", cwd=tmp_path)
    assert read(tmp_path / "a.csv")[["probability", "decision"]].to_numpy().tolist() == [
        [0.8, "accept"],
        [0.9, "reject"],
    ]
    printed = cli("filter", "new/red/7000.png", "--model", "guard", "--threshold=-5", cwd=tmp_path)
    assert ("0 of 1 photos accepted" in printed, "confidence" in printed) == (True, False)
    assert "--trained-on" in cli("filter", "new", cwd=tmp_path, ok=False)


def test_a_guard_that_knows_the_outputs_takes_numbers(tmp_path, tiny_settings):
    draw(tmp_path / "train", ["red", "blue"], range(40), 0.6)
    Guard.fit(tmp_path / "train", classes=["teapot", "red", "blue"], keep=1, settings=tiny_settings).save(
        tmp_path / "g"
    )
    guard, image = Guard.load(tmp_path / "g"), coloured(7000, "red", 0.6)
    assert guard([image] * 3, np.eye(3))["decision"].tolist() == ["reject", "accept", "reject"]
    assert guard(image, np.array([0.1, 0.7, 0.2]))[["prediction", "probability"]].to_numpy().tolist() == [["red", 0.7]]
    assert guard(image, 0)["decision"].tolist() == ["reject"]


def test_a_rare_class_is_kept_about_as_often_as_the_others():
    random = np.random.default_rng(0)

    def photos(classes):
        return unit(np.eye(256)[classes] + random.normal(0, 0.08, (len(classes), 256)))

    classes = np.repeat(np.arange(8), [100] * 4 + [5] * 4)
    weights, held_out = fit_for_new_photos(photos(classes), classes, np.arange(len(classes)))
    new = np.repeat(np.arange(4, 8), 200)
    assert np.mean(1 - np.einsum("nd,nd->n", photos(new), weights[new]) <= held_out.threshold(0.95, 0.95)) > 0.85


def test_wrong_labels_do_not_switch_the_guard_off():
    random = np.random.default_rng(0)
    classes = np.arange(400) % 4
    features = unit(np.eye(64)[classes] + random.normal(0, 0.08, (400, 64)))
    mislabelled = np.where(random.random(400) < 0.08, (classes + 1) % 4, classes)
    clean, noisy = (fit_for_new_photos(features, each, np.arange(400))[1] for each in (classes, mislabelled))
    assert noisy.threshold(0.95, 0.95) < clean.threshold(0.95, 0.95) + 0.15 < 0.5


def test_support_is_a_ridge_regression_and_the_curve_is_by_hand():
    from sklearn.linear_model import Ridge

    random = np.random.default_rng(0)
    features, classes = random.normal(size=(30, 5)), np.arange(30) % 3
    fitted = Ridge(1, fit_intercept=False).fit(features, np.eye(3)[classes]).predict(features)
    expected = fitted / [fitted[classes == each, each].mean() for each in range(3)]
    np.testing.assert_allclose(features @ fit_weights(features, classes, 3).T, expected, rtol=1e-4, atol=1e-5)
    curve = trade_off(np.array([1, 2, 3, 4, 2.5, 9]), np.arange(6) < 4, np.arange(6) == 2)
    assert curve.to_numpy().tolist() == [[1, 0.25, 0, 0], [2, 0.5, 0, 0], [3, 0.75, 1 / 3, 0.5], [4, 1, 0.25, 0.5]]


def test_collect_skips_known_photos_and_junk(small, tmp_path):
    rows, source = Benchmark(small.root).rows(), small.source_root()
    pool = draw(tmp_path / "pool", ["purple", "cyan"], range(3000, 3015), 0.5)
    for number, path in enumerate(rows.query("manifest in ['train', 'id_test']")["path"][::3]):
        shutil.copy(source / path, pool / f"copy {number}.jpg")
        Image.open(source / path).save(pool / f"version {number}.jpg", quality=90)
    Image.new("RGB", (64, 64)).save(pool / "black.png")
    (pool / "broken.jpg").write_bytes(b"x")
    printed = cli("collect", pool, "--budget", "40", "--out", "picks.csv", cwd=small.root)
    picks = read(small.root / "picks.csv")
    assert sorted(picks["path"].str.partition("/")[0]) == ["cyan"] * 15 + ["purple"] * 15
    assert "1 unreadable" in printed
    assert (small.root / "picks.html").read_text().count('<a class="card"') == 30
    assert "/picks.html" in (small.root / ".gitignore").read_text()
    assert "replaces nothing" in cli("collect", pool, "--budget", "4", "--out", "picks.csv", cwd=small.root, ok=False)

    two = Benchmark(small.root).collect(pool, 2)
    assert two["path"].tolist() == picks["path"][:2].tolist()
    assert set(two["path"].str.partition("/")[0]) == {"cyan", "purple"}
    with pytest.raises(ShiftsetError, match="--trained-on"):
        collect(pool, 2)
