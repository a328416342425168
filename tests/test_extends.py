"""split.extends on made-up corpora: whatever happens to the source, no photo changes sides and the audit passes."""

import json
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

from helpers import picture
from made_up import corpus_of, photos_of, pool_of, wildlife
from shiftset import Benchmark, ShiftsetError
from shiftset.benchmark.audit.checks import find_leaks, wrong_labels
from shiftset.benchmark.diff import compare
from shiftset.benchmark.split.choose import choose_split
from shiftset.benchmark.split.extend import extend
from shiftset.benchmark.split.ledger import fingerprints_of, ledger_of
from shiftset.benchmark.split.pins import pinned_kinds
from shiftset.benchmark.split.writing import as_benchmark
from shiftset.params import Split
from shiftset.project.settings import parse
from shiftset.schema.earlier import Earlier, write_ledger
from shiftset.schema.manifests import sealed, write_manifests

TASKS = {"binary": {}, "multiclass": {"task": "multiclass"}, "shortcut": {"shortcut": 0.8}}
LEVELS = ["class", "order", "family", "species"]


def release(folder, corpus, earlier=None, seed=0, pixels=None, **choices):
    """Deal a version, check it as the audit does, and write it to `folder`."""
    split = Split(**choices)
    fingerprints = fingerprints_of(np.zeros((len(corpus.photos), 1, 1, 3), np.uint8) if pixels is None else pixels)
    if earlier:
        earlier = Earlier.read(earlier)
        pool, dealt, benchmark = extend(corpus, earlier, fingerprints, split, seed, "")
    else:
        pool = pool_of(corpus, "shortcut" in choices, seed, **choices)
        dealt = choose_split(pool, split, seed)
        benchmark = as_benchmark(pool, dealt, "", pinned_kinds(pool, split))
    rows = benchmark.rows.assign(row=benchmark.rows.index)
    design = sealed(benchmark.design, rows)
    assert {check: faults for check, faults in find_leaks(rows, corpus, design).items() if faults} == {}
    assert wrong_labels(rows, corpus, design) == []
    write_manifests(folder, rows, design)
    write_ledger(folder, ledger_of(pool, dealt, benchmark.rows, fingerprints, earlier))
    return rows.set_index("sha256", drop=False).rename_axis(None), design


def linked(photos, pairs=(), levels=LEVELS, way="look-alike"):
    """A corpus in which these pairs of hashes belong together, as far as both are still there."""
    photos = photos.reset_index(drop=True)
    rows = pd.Index(photos["sha256"]).get_indexer(np.ravel(pairs)).reshape(-1, 2)
    return corpus_of(photos, levels, links={way: rows[(rows >= 0).all(axis=1)].T})


def new_like(photos, prefix, **changes):
    names = [f"{prefix}{number:015x}" for number in range(len(photos))]
    return photos.assign(path=names, sha256=names, **changes)


def churn(photos, away, pairs, random, prefix):
    """Photos arrive, leave, come back, are dropped, renamed and relabelled, and some turn out to be relatives."""
    added = new_like(photos.sample(300, random_state=random), prefix, environment=random.integers(6, size=300))
    gone = photos.sample(60, random_state=random)
    photos = pd.concat([photos.drop(gone.index), away, added], ignore_index=True)
    relabelled = random.choice(len(photos), 60, replace=False)
    photos.loc[relabelled, LEVELS] = photos[LEVELS].sample(60, random_state=random).to_numpy()
    photos["path"] = photos["path"].mask(random.random(len(photos)) < 0.1, prefix + "/" + photos["path"])
    photos["kept"] = random.random(len(photos)) > 0.03
    photos["passed"] = photos["kept"] ^ (random.random(len(photos)) < 0.02)
    relatives = zip(random.choice(added["sha256"], 200), random.choice(photos["sha256"], 200))
    return photos.sample(frac=1, random_state=random).reset_index(drop=True), gone, [*pairs, *relatives]


@pytest.mark.parametrize(("seed", "task"), list(enumerate(TASKS)))
def test_no_photo_or_relative_crosses_in_a_chain_of_versions(tmp_path, task, seed):
    random = np.random.default_rng(seed)
    photos = wildlife(seed, orders=4, each=70, environments=6, liking=3).photos
    pairs = list(random.choice(photos["sha256"], (80, 2)))
    away = photos[:0]
    rows, design = release(tmp_path / "0", linked(photos, pairs), seed=seed, **TASKS[task])
    assert release(tmp_path / "same", linked(photos, pairs), tmp_path / "0", seed, **TASKS[task])[1].id == design.id

    trained, untrained, adapted, tested = set(), set(), set(), set()
    for version in range(1, 4):
        in_training = rows["manifest"] == "train"
        trained |= set(rows.index[in_training])
        untrained |= set(rows.index[~in_training])
        adapted |= set(rows.index[rows["part"] == "adapt"])
        tested |= set(rows.index[rows["part"] != "adapt"])
        before, earlier = rows, design
        photos, away, pairs = churn(photos, away, pairs, random, "abcd"[version])
        corpus = linked(photos, pairs)
        rows, design = release(tmp_path / str(version), corpus, tmp_path / str(version - 1), version, **TASKS[task])

        in_training = rows["manifest"] == "train"
        present = set(photos["sha256"])
        together = [{one, other} for one, other in pairs if {one, other} <= present]
        relatives = {photo for pair in together if pair & trained for photo in pair}
        assert not set(rows.index[in_training]) & untrained
        assert not set(rows.index[~in_training]) & (trained | relatives)
        assert not set(rows.index[rows["part"] == "adapt"]) & tested
        assert not set(rows.index[rows["part"] != "adapt"]) & adapted

        both = before.merge(rows, on="sha256", suffixes=("", "_now"))
        unchanged = both[np.all([both[level] == both[f"{level}_now"] for level in LEVELS], axis=0)]
        for column in ("manifest", "part", "borrowed", "label"):
            assert unchanged[column].tolist() == unchanged[f"{column}_now"].tolist()
        assert len(both) > 0.75 * len(before)
        assert {"train", "id_test", "da", "ood_da"} <= set(rows["manifest"][~rows.index.isin(trained | untrained)])
        assert design.derived_from == earlier.id
        assert (design.labels, design.train_environments) == (earlier.labels, earlier.train_environments)
        assert not compare(earlier, before, design, rows).counts["crossed"]

    again = release(tmp_path / "again", corpus, tmp_path / "3", 3, **TASKS[task])[1]
    assert again.id == design.id
    anew = release(tmp_path / "anew", corpus, None, seed, **TASKS[task])[0]
    assert set(anew.index[anew["manifest"] != "train"]) & trained


@pytest.fixture
def first(tmp_path):
    """Environment 0 is trained in. Passeriformes, Carnivora and Rodentia are seen."""
    counts = {"Aves": {"Passeriformes": 100, "Anseriformes": 30}, "Mammalia": {"Carnivora": 70, "Rodentia": 30}}
    counts["Mammalia"]["Primates"] = 20
    photos = photos_of([(taxon, kind, [n, n]) for taxon, kinds in counts.items() for kind, n in kinds.items()])
    corpus = corpus_of(photos)
    rows, design = release(tmp_path / "1", corpus, train_environments="0", ood_min=1)
    assert sorted(design.seen) == ["Carnivora", "Passeriformes", "Rodentia"]
    return corpus.photos, rows


def second(tmp_path, photos, pairs=(), way="look-alike", **choices):
    return release(tmp_path / "2", linked(photos, pairs, ["class", "order"], way), tmp_path / "1", **choices)


def one_of(rows, manifest, kind="Carnivora"):
    return rows.index[(rows["manifest"] == manifest) & (rows["order"] == kind)][0]


def test_a_relabelled_training_photo_stays_or_is_left_out_and_counted(first, tmp_path):
    photos, rows = first
    to_unseen, to_seen = one_of(rows, "train"), one_of(rows, "train", "Passeriformes")
    from_unseen = one_of(rows, "ood", "Primates")
    photos = photos.set_index("sha256", drop=False)
    photos.loc[to_unseen, "order"] = "Primates"
    photos.loc[[to_seen, from_unseen], ["class", "order"]] = ["Mammalia", "Carnivora"]
    now, design = second(tmp_path, photos)
    assert set(rows.index) - set(now.index) == {to_unseen}
    assert [count for reason, count in design.left_out.items() if "trained on it" in reason] == [1]
    assert now.loc[[to_seen, from_unseen], ["manifest", "label"]].to_numpy().tolist() == [["train", 0], ["id_test", 0]]


def test_a_photo_that_a_shortcut_had_no_room_for_goes_where_its_correction_says(tmp_path):
    corpus = wildlife(0, orders=4, each=70, environments=6, liking=3)
    rows, _ = release(tmp_path / "1", corpus, shortcut=0.9)
    photos = corpus.photos.copy()
    spare = photos.index[~photos["sha256"].isin(rows.index)][:10]
    photos.loc[spare, "environment"] = rows.query("manifest == 'da'")["environment"].iloc[0]
    now, _ = release(tmp_path / "2", replace(corpus, photos=photos, filed=corpus.photos), tmp_path / "1", shortcut=0.9)
    assert now["manifest"].reindex(photos["sha256"][spare]).tolist() == ["da"] * 10


def test_a_bridge_costs_the_test_photo_and_itself(first, tmp_path):
    photos, rows = first
    trained, tested = one_of(rows, "train"), one_of(rows, "id_test")
    bridge = new_like(photos[photos["sha256"] == trained], "b")
    pairs = [(bridge["sha256"].item(), other) for other in (trained, tested)]
    now, _ = second(tmp_path, pd.concat([photos, bridge]), pairs)
    assert set(now.index) == set(rows.index) - {tested}
    without_either = linked(photos[photos["sha256"] != trained], [], ["class", "order"])
    assert tested not in release(tmp_path / "3", without_either, tmp_path / "2")[0].index


@pytest.mark.parametrize("trace", ["path", "picture", "mirror", "none"])
def test_the_relatives_of_deleted_training_photos_are_not_tested(first, tmp_path, trace):
    photos = first[0]
    pictures = [picture(number, (64, 64)) for number in range(len(photos))]
    rows, _ = release(tmp_path / "1", corpus_of(photos), pixels=np.stack(pictures), train_environments="0")

    deleted = photos[photos["sha256"].isin(rows.index[rows["manifest"] == "train"][:20])]
    heirs = new_like(deleted, "b").assign(**({"path": deleted["path"]} if trace == "path" else {}))
    for row in deleted.index:
        small = pictures[row].resize((40, 40)).resize((64, 64), Image.Resampling.LANCZOS)
        pictures[row] = {"picture": small, "mirror": ImageOps.mirror(small)}.get(trace) or picture(9000 + row, (64, 64))
    photos = pd.concat([photos.drop(deleted.index), heirs]).sort_index()
    now, _ = release(tmp_path / "2", corpus_of(photos), tmp_path / "1", pixels=np.stack(pictures))
    places = set(now["manifest"][now.index.isin(heirs["sha256"])])
    assert places == ({"train", "val", "id_test"} if trace == "none" else {"train"})


def test_a_copy_without_a_ledger_knows_the_copies_that_cleaning_removed(first, tmp_path):
    photos, rows = first
    originals = photos[photos["sha256"].isin(rows.index[rows["manifest"] == "train"][:10])]
    copies = new_like(originals, "c", environment=1)
    (tmp_path / "1/ledger.csv").unlink()
    photos = pd.concat([photos.drop(originals.index), copies])
    assert copies["sha256"].isin(second(tmp_path, photos)[0].index).all()
    detail = "copy of " + originals["path"] + ", in another environment"
    copies[["path"]].assign(reason="duplicate", detail=detail).to_csv(tmp_path / "1/removed.csv", index=False)
    assert not copies["sha256"].isin(second(tmp_path, photos)[0].index).any()


def test_a_kind_that_loses_its_training_photos_never_becomes_unseen(first, tmp_path):
    photos, rows = first
    fewer = photos[~photos["sha256"].isin(rows.index[(rows["manifest"] == "train") & (rows["order"] == "Rodentia")])]
    now, design = second(tmp_path, fewer)
    assert design.retired_kinds == {"Mammalia": ["Rodentia"]}
    assert "Rodentia" not in set(now["order"])
    assert "Rodentia" not in set(release(tmp_path / "3", corpus_of(fewer), tmp_path / "2")[0]["order"])
    back = release(tmp_path / "4", corpus_of(photos), tmp_path / "3")[0]
    assert back["manifest"].to_dict() == rows["manifest"].to_dict()
    with pytest.raises(ShiftsetError, match="no seen kind of Aves would have 5 photos"):
        second(tmp_path, photos[photos["order"] != "Passeriformes"])


def test_new_kinds_are_unseen_new_classes_held_out_and_the_labels_stay_balanced(first, tmp_path):
    photos, _ = first
    birds = photos[photos["order"] == "Passeriformes"]
    added = [new_like(birds, "a"), new_like(birds, "b", order="Apodiformes"), new_like(birds, "c", **{"class": "Fish"})]
    now, design = second(tmp_path, pd.concat([photos, *added]))
    assert set(now["manifest"][now["order"] == "Apodiformes"]) == {"ood", "ood_da"}
    assert set(now["manifest"][now["class"] == "Fish"]) == {"near_ood"}
    assert "Held out for near_ood.csv, since the benchmark that this one extends" in design.why_not_trained()[0]
    assert 0.56 < now["label"][now["manifest"] == "train"].mean() < 0.59
    now, design = second(tmp_path, pd.concat([photos, *added]), held_out=[])
    assert "Fish" not in set(now["class"])
    assert design.why_not_trained() == ["Not trained, since they are new, and split.held_out does not name them: Fish."]


@pytest.mark.parametrize(
    "choice",
    [
        {"task": "multiclass"},
        {"target": "Mammalia"},
        {"shortcut": 0.9},
        {"negatives": "Reptilia"},
        {"held_out": "Mammalia"},
        {"seen_target": "Anseriformes"},
        {"seen_negatives": "Carnivora"},
        {"train_environments": "1"},
        {"n_train_environments": 2},
    ],
    ids=lambda choice: next(iter(choice)),
)
def test_a_contradicting_setting_is_refused_with_a_cure_that_works(first, tmp_path, choice):
    with pytest.raises(ShiftsetError, match=f"split.{next(iter(choice))} would change it") as refusal:
        second(tmp_path, first[0], **choice)
    cure = parse(shlex.split(str(refusal.value).split("`")[1])[1::2])
    cured = {key.removeprefix("split."): value for key, value in cure.items()}
    assert len(second(tmp_path, first[0], **(choice | cured))[0]) == len(first[1])


def test_settings_that_agree_are_accepted_however_they_are_spelled(first, tmp_path):
    choices = {"target": "aves", "seen_negatives": "rodentia, CARNIVORA", "train_environments": "Place 0"}
    assert len(second(tmp_path, first[0], **choices)[0]) == len(first[1])


def test_a_copy_of_format_1_from_a_spreadsheet_is_extended(first, tmp_path):
    photos, rows = first
    folder = tmp_path / "1"
    design = json.loads((folder / "benchmark.json").read_text())
    keys = ("target", "negatives", "class_rank", "kind_rank", "seen_target", "seen_negatives", "train_environments")
    sides = [{"environment": side["environment"], "name": side["name"]} for side in design["sides"]]
    stored = {key: design[key] for key in keys} | {"sides": sides, "left_out": {}, "terms": "", "format": 1}
    (folder / "benchmark.json").write_text(json.dumps(stored))
    (folder / "ledger.csv").unlink()
    for file in folder.glob("*.csv"):
        table = pd.read_csv(file, dtype="str").drop(columns=["group", "typical", "part"])
        table[::-1].to_csv(file, sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n")
    now, design = second(tmp_path, photos, seed=5)
    assert now["manifest"].to_dict() == rows["manifest"].to_dict()
    assert "adapt" not in set(now["part"])
    assert design.derived_from == Benchmark(folder).id


def test_an_edited_copy_is_extended_once_it_is_adopted(first, tmp_path):
    photos, rows = first
    train = pd.read_csv(tmp_path / "1/train.csv", dtype="str")
    train[1:].to_csv(tmp_path / "1/train.csv", index=False)
    with pytest.raises(ShiftsetError, match="verify --adopt"):
        second(tmp_path, photos)
    Benchmark(tmp_path / "1").adopt()
    assert second(tmp_path, photos, seed=3)[0]["manifest"].to_dict() == rows["manifest"].to_dict()
