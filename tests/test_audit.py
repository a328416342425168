import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from helpers import TO_MANIFESTS, all_rows, read, stages
from made_up import benchmark_of, corpus_of, wildlife
from shiftset import ShiftsetError
from shiftset.benchmark.audit import checks, measures
from shiftset.benchmark.audit.contrasts import mix_distance, separability
from shiftset.benchmark.audit.explain import _kinds, _surroundings, explain
from shiftset.benchmark.audit.measures import measure_shifts
from shiftset.benchmark.scoring.predictions import Predictions
from shiftset.benchmark.scoring.results import score_models
from shiftset.corpus.environments.clustering import measure_stability
from shiftset.io.hashes import sha256
from shiftset.params import Cluster
from shiftset.project.create import create
from shiftset.schema.records import Measurements, Shift
from shiftset.schema.workspace import Workspace

LEVELS = ("class", "order", "family", "species")


def add(work, name, row):
    path = work.manifests / f"{name}.csv"
    pd.concat([read(path), pd.DataFrame([row])])[read(path).columns].to_csv(path, index=False)


def take(work, name, **changes):
    rows = read(path := work.manifests / f"{name}.csv")
    rows[1:].to_csv(path, index=False)
    return rows.iloc[0].to_dict() | changes


def fails(work, kind, *paths):
    with pytest.raises(ShiftsetError, match=re.escape(kind)) as refusal:
        stages(work, "audit")
    audit = json.loads(work.audit.read_text())
    assert not audit["passed"]
    for path in paths:
        assert path in str(refusal.value)
        assert any(path in line for line in audit["faults"][kind])
    with pytest.raises(ShiftsetError, match="shiftset audit"):
        stages(work, "train@clip")


@pytest.mark.parametrize(
    ("source", "target", "changes", "kind"),
    [
        ("ood", "train", {}, "forbidden taxon"),
        ("da", "ood_da", {}, "forbidden taxon"),
        ("near_ood", "far_ood", {}, "forbidden taxon"),
        ("da", "train", {}, "forbidden environment"),
        ("da", "train", {"environment": 0}, "forbidden environment"),
        ("da", "train", {"borrowed": 1}, "forbidden environment"),
        ("ood_da", "ood", {}, "forbidden environment"),
        ("train", "train", {"label": 0}, "wrong label"),
        ("train", "train", {"label": 0, "class": "Amphibia", "order": "Anura"}, "wrong label"),
        ("train", "train", {"sha256": "0" * 64}, "missing or changed photo"),
    ],
)
def test_a_moved_or_edited_row(work, source, target, changes, kind):
    add(work, target, row := take(work, source, **changes))
    fails(work, kind, row["path"], f"{target}.csv")


def test_a_path_in_two_manifests(work):
    add(work, "val", row := read(work.manifests / "train.csv").iloc[0])
    fails(work, "path listed twice", row["path"], "train.csv", "val.csv")


def test_the_same_content_under_another_name(work):
    row, tree = read(work.manifests / "train.csv").iloc[0].to_dict(), work.root / "synthetic/val"
    (tree / "other.jpg").write_bytes((tree / row["path"]).read_bytes())
    add(work, "id_test", row | {"path": "other.jpg"})
    fails(work, "same content in two manifests", row["path"], "other.jpg")


def test_a_near_duplicate(work, truth):
    copy = truth.merge(all_rows(work), left_on="copy_of", right_on="path", suffixes=["", "_original"]).iloc[2]
    row = copy.to_dict() | {"sha256": sha256(work.root / "synthetic/val" / copy["path"])}
    add(work, "val" if copy["manifest"] != "val" else "train", row)
    fails(work, "near-duplicates in two manifests", copy["path"], copy["copy_of"])


def test_missing_and_changed_photos(work):
    gone, changed = read(work.manifests / "da.csv")["path"][:2]
    (work.root / "synthetic/val" / gone).unlink()
    (work.root / "synthetic/val" / changed).write_bytes(b"other")
    fails(work, "missing or changed photo", gone, changed)


def leaks(rows, corpus, design):
    return {kind: lines for kind, lines in checks.find_leaks(rows, corpus, design).items() if lines}


@pytest.mark.parametrize(
    ("columns", "fault"),
    [
        ({"rights_holder": ["a", "A"], "date": ["2020-05-01 08:00", "1 May 2020 17:00"]}, "one outing"),
        ({"date": ["2020-05-01 08:00:00", "2020-05-01 08:00:40"]}, "one burst"),
        ({"group": ["nest", "nest"]}, "one group"),
        ({"rights_holder": ["a", "b"], "date": ["2020-05-01 08:00", "2020-05-01 17:00"], "group": ["x", "y"]}, None),
    ],
)
def test_what_belongs_together_on_both_sides(columns, fault):
    corpus = wildlife(0)
    rows, design = benchmark_of(corpus)
    tested = rows[rows["manifest"] == "id_test"].iloc[0]
    alike = (rows[[*LEVELS, "environment"]] == tested[[*LEVELS, "environment"]]).all(axis=1)
    pair = [rows.index[alike & (rows["manifest"] == "train")][0], tested.name]
    photos = corpus.photos.join(pd.DataFrame(columns, pair).reindex(corpus.photos.index, fill_value=""))
    first, second = rows["path"][pair]
    expected = {f"{fault} in training and elsewhere": [f"{first} in train.csv and {second} in id_test.csv"]}
    assert leaks(rows, corpus_of(photos, LEVELS), design) == (expected if fault else {})


def test_look_alikes_on_both_sides():
    corpus = wildlife(0)
    rows, design = benchmark_of(corpus)
    train, val, da = (rows.index[rows["manifest"] == name][0] for name in ("train", "val", "da"))
    assert not leaks(rows, replace(corpus, links={"look-alike": np.array([[val], [da]])}), design)
    found = leaks(rows, replace(corpus, links={"look-alike": np.array([[train], [da]])}), design)
    assert list(found) == ["look-alikes in training and elsewhere"]


@pytest.mark.parametrize("left", [0, 4])
def test_seen_is_what_train_has_whatever_the_design_says(left):
    corpus = wildlife(0)
    rows, design = benchmark_of(corpus)
    kind = design.seen_negatives[0]
    thinned = rows.drop(rows.index[(rows["manifest"] == "train") & (rows["order"] == kind)][left:])
    assert f"of Mammalia/{kind}, of which train.csv has {left};" in leaks(thinned, corpus, design)["forbidden taxon"][0]


def test_a_training_scene_among_the_new_surroundings():
    corpus = wildlife(0)
    rows, design = benchmark_of(corpus, train_environments=[0, 1])
    found = leaks(rows, corpus_of(corpus.photos, LEVELS, scenes=list("abacdefghi")), design)
    assert len(found["forbidden environment"]) == len(rows.query("environment == 2 and manifest != 'ood'"))


def test_manifests_that_went_through_excel_pass(work):
    for name in ("train", "ood"):
        rows = read(path := work.manifests / f"{name}.csv")
        rows = rows.assign(path=rows["path"].str.replace("/", "\\"), borrowed=rows["borrowed"] == 1)[::-1]
        path.write_text("Title\n\n" + rows.rename(columns=str.upper).to_csv(sep=";", index=False), encoding="utf-8-sig")
    before = json.loads(work.audit.read_text())
    stages(work, "audit")
    assert json.loads(work.audit.read_text())["findings"] == before["findings"]


def test_the_demos_shifts_are_as_drawn(demo):
    audit = json.loads(demo.audit.read_text())
    findings = " ".join(audit["findings"])
    assert audit["shifts"]["da"]["scene"] > 0.8 > 0.3 > audit["shifts"]["ood"]["scene"]
    assert "da.csv has other surroundings than train.csv" in findings
    assert "unseen kinds of ood.csv look different" in findings
    assert "mix by species differs" not in findings
    assert "No background shortcut" in findings
    assert "partly sort" not in findings
    assert "much the same environments" in findings


def findings_on(corpus, backgrounds, subjects, environments=None, finest="species"):
    """The audit's words for photos of noise, whose backgrounds and embeddings have means that go by these keys."""
    random, (rows, design) = np.random.default_rng(0), benchmark_of(corpus)
    backgrounds, subjects = (pd.factorize(keys)[0] for keys in (backgrounds, subjects))
    colours = random.integers(60, 196, (backgrounds.max() + 1, 1, 1, 3), dtype=np.int16)
    pixels = colours[backgrounds] + random.integers(-60, 60, (len(backgrounds), 64, 64, 3), dtype=np.int16)
    embedding = random.normal(size=(subjects.max() + 1, 32))[subjects] + random.normal(size=(len(subjects), 32))
    labelled = rows[rows["label"] >= 0]
    audit = Measurements(
        sizes=measures.sizes(rows, design),
        shifts=measure_shifts(rows, {"pixels": pixels.astype(np.uint8), "embedding": embedding}, design, 0),
        planted_shortcut={},
        shortcut=measures.shortcut(labelled, backgrounds[labelled.index]),
        environments=environments or {"ami_with": measures.follows_taxa(corpus.photos, design), "stability": None},
    )
    return " ".join(explain(audit, finest))


CLAIMS = {
    "surroundings": "da.csv has other surroundings than train.csv",
    "surroundings among unseen": "ood_da.csv has other surroundings than ood.csv",
    "species": "mix by species differs",
    "kinds": "look different from the seen ones",
    "borders of ood": "Its borders differ too",
    "shortcut": "background is a",
    "sorting": "partly sort",
    "control": "id_test.csv should look like",
}


def claims(text):
    return {name for name, phrase in CLAIMS.items() if phrase in text}


def test_a_benchmark_with_no_real_shift_is_called_so():
    corpus = wildlife(0, orders=5, each=80, liking=1000)
    nothing = np.zeros(len(corpus.photos))
    text = findings_on(corpus, nothing, nothing)
    assert claims(text) == set()
    assert text.count("No real change of surroundings") == 2
    assert "No real change of kind" in text


def test_outside_a_taxonomy_the_audit_speaks_of_the_sources_own_level():
    corpus = wildlife(0, orders=5, each=80)
    text = findings_on(corpus, corpus.photos["environment"], np.zeros(len(corpus.photos)), finest="model")
    assert "among photos of one model" in text
    assert "species" not in text


def test_a_high_separation_on_few_photos_is_not_called_low():
    high, low = (_surroundings(Shift(scene=scene, scene_p=0.03), "da.csv", "train.csv", "") for scene in (0.94, 0.1))
    assert high.endswith("0.94 on a scale from 0 to 1, but on too few photos to rule out chance.")
    assert low.endswith("only 0.10 on a scale from 0 to 1.")


def test_sentences_give_the_figures_that_the_table_holds():
    shift = Shift(scene=0.41, scene_p=0.005, subject=0.63, subject_p=0.005, species=0.17, species_p=0.005)
    assert re.findall(r"0\.\d+", _surroundings(shift, "da.csv", "train.csv", "species")) == ["0.41", "0.17"]
    assert re.findall(r"0\.\d+", _kinds(shift)) == ["0.63", "0.41"]


def test_each_planted_shift_is_named_and_no_other():
    even, confounded = wildlife(0, orders=5, each=80, liking=1000), wildlife(0, orders=5, each=80)
    nothing, photos = np.zeros(len(even.photos)), even.photos
    assert claims(findings_on(even, photos["environment"], nothing)) == {"surroundings", "surroundings among unseen"}
    assert claims(findings_on(even, nothing, photos["order"])) == {"kinds"}
    assert claims(findings_on(even, photos["class"], nothing)) == {"shortcut"}
    # Each species has a background of its own, and species favour environments. That changes no species' surroundings.
    species = photos["order"] + photos["species"]
    assert claims(findings_on(confounded, species, nothing)) - {"borders of ood", "shortcut"} == {"species"}


def test_environments_that_are_unstable_or_follow_taxa_are_called_so():
    random, corpus = np.random.default_rng(0), wildlife(0)
    labels = np.repeat(np.arange(5), 100)
    noise = random.normal(size=(500, 60)).astype(np.float32)
    rest = np.ones((500, 1)), labels, Cluster(n_clusters=5, features="embedding"), 50, 0
    assert measure_stability(noise + 8 * np.eye(60, dtype=np.float32)[labels], *rest) > 0.95
    by_class = corpus.photos.assign(environment=pd.factorize(corpus.photos["class"])[0])
    environments = {
        "ami_with": measures.follows_taxa(by_class, benchmark_of(corpus)[1]),
        "stability": measure_stability(noise, *rest),
    }
    text = findings_on(corpus, *[np.zeros(len(corpus.photos))] * 2, environments)
    assert "noticeably different" in text
    assert "partly sort" in text


@pytest.mark.slow
def test_real_noise_through_the_real_encoder_shows_no_shift(tmp_path):
    random = np.random.default_rng(0)
    for taxon in ("Aves/Passeriformes", "Aves/Anseriformes", "Mammalia/Rodentia", "Mammalia/Carnivora"):
        (folder := tmp_path / "tree" / taxon).mkdir(parents=True)
        for number in range(90):
            Image.fromarray(random.integers(256, size=(224, 224, 3), dtype=np.uint8)).save(folder / f"{number}.jpg")
    create(
        tmp_path / "work",
        tmp_path / "tree",
        {"cluster.n_clusters": 4, "clean.second_opinion": None, "train.models": "clip"},
    )
    printed = stages(work := Workspace(tmp_path / "work"), *TO_MANIFESTS)
    assert re.search(r"da.csv +not confirmed\n.*ood.csv +not confirmed\n.*shortcut +none found", printed)
    text = " ".join(json.loads(work.audit.read_text())["findings"])
    assert "No real change of surroundings was found between train.csv and da.csv" in text
    assert claims(text) == set()


def test_contrasts_hold_their_level_and_match_hand_values():
    random = np.random.default_rng(0)
    strata, second = np.repeat(np.arange(10), 20), random.random(200) < 0.4
    chances = [
        separability(random.normal(size=(200, 5)) + strata[:, None], second, strata, seed).p for seed in range(60)
    ]
    assert np.mean(np.array(chances) <= 0.05) <= 0.12
    assert separability(second[:, None] * 1.0, second, strata, 0).value == pytest.approx(1)
    assert separability(second[:, None] * 1.0, second, second * 1, 0) is None
    assert mix_distance(second * 1, second, strata, 0).value == 1
    assert mix_distance(np.arange(200) % 2, np.arange(200) < 100, strata * 0, 0).value == 0


def test_the_margin_is_what_scoring_gives_a_model_that_errs_by_species():
    rows, design = benchmark_of(wildlife(0))
    species, widths = pd.factorize(rows["order"] + rows["species"])[0], []
    for seed in range(5):
        right = np.random.default_rng(seed).permutation(species.max() + 1)[species] % 2
        model = Predictions("m", np.where(right, rows["label"], 1 - rows["label"])[None])
        scored = score_models(rows, design, [model], {"id_test": ""}, 500, 0.95).classification.set_index("manifest")
        widths.append(scored["balanced_accuracy_high"]["ood_da"] - scored["balanced_accuracy_low"]["ood_da"])
    size = measures.sizes(rows, design)["ood_da"]
    assert size.margin == pytest.approx(np.mean(widths) / 2, rel=0.1)
    assert size.margin > 4 * 1.96 * 0.5 / size.n**0.5  # what independent photos would give


def test_a_planted_shortcut_by_hand():
    names = ["train", "val", "id_test", "da", "ood", "ood_da"]
    rows = pd.DataFrame([(name, label) for name in names for label in [0, 1] * 50], columns=["manifest", "label"])
    shortcut = measures.shortcut(rows, rows["label"].where(rows["manifest"] != "da", 1 - rows["label"]).to_numpy())
    assert (shortcut["train"], shortcut["da"]) == (1, 0)
    assert 0.5 < shortcut["chance"] < 0.7
