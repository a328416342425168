"""What a correction means, where it puts its photo, and that it moves no other."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from helpers import all_rows, manifest_bytes, read, stages
from made_up import corpus_of, wildlife
from shiftset.benchmark.audit.checks import find_leaks, wrong_labels
from shiftset.benchmark.split.choose import choose_split
from shiftset.benchmark.split.corrected import as_filed, with_corrections
from shiftset.benchmark.split.pins import pinned_kinds
from shiftset.benchmark.split.pool import Pool
from shiftset.benchmark.split.task import choose_task
from shiftset.benchmark.split.writing import as_benchmark
from shiftset.corpus.corrections import check_columns, corrections_of
from shiftset.corpus.decisions import checked_review, read_lines
from shiftset.io.errors import ShiftsetError
from shiftset.params import Split
from shiftset.schema.corpus import Corpus

pytest_plugins = ["small"]

LEVELS = ["phylum", "class", "order", "genus", "species"]
SOURCE = {
    "newt.jpg": "Chordata Amphibia Caudata Triturus cristatus",
    "frog.jpg": "Chordata Amphibia Anura Rana temporaria",
    "tit.jpg": "Chordata Aves Passeriformes Parus major",
    "woodpecker.jpg": "Chordata Aves Piciformes Dendrocopos major",
    "bird.jpg": "Chordata Aves Indet Indet Indet",
    "bee.jpg": "Arthropoda Insecta Hymenoptera Apis mellifera",
}
PHOTOS = pd.DataFrame([[path, *names.split()] for path, names in SOURCE.items()], columns=["path", *LEVELS])
PHOTOS["included"] = PHOTOS["phylum"] == "Chordata"


def followed(folder, text):
    """The new lineage of each photo that gets one, with + if it is then included."""
    (file := folder / "review.csv").write_text(text)
    check_columns(read_lines(file), PHOTOS, LEVELS, file)
    table = corrections_of(checked_review(file, PHOTOS["path"], folder, LEVELS), PHOTOS, LEVELS, file)
    changed = table.dropna(subset="included")
    return ["/".join(row[LEVELS]) + "+" * row["included"] for _, row in changed.iterrows()]


@pytest.mark.parametrize(
    ("text", "lineage"),
    [
        ("path,class\nnewt.jpg,Aves", "Chordata/Aves///+"),
        ("Path;Decision;Class \nnewt.jpg;keep;birds", "Chordata/Aves///+"),
        ("path,order\nnewt.jpg,passeriformes", "Chordata/Aves/Passeriformes//+"),
        ("path,class,order\nnewt.jpg,Aves,\nnewt.jpg,,Piciformes", "Chordata/Aves/Piciformes//+"),
        ("path,species\nnewt.jpg,Parus major", "Chordata/Aves/Passeriformes/Parus/major+"),
        ("path,order,species\nbird.jpg,Piciformes,major", "Chordata/Aves/Piciformes/Dendrocopos/major+"),
        ("path,class,order,genus\nnewt.jpg,Aves,Caudata,Triturus", "Chordata/Aves///+"),
        ("path,genus\ntit.jpg,unknown", "Chordata/Aves/Passeriformes//+"),
        ("path,class\ntit.jpg,Insecta", "Arthropoda/Insecta///"),
        ("path,class\nbee.jpg,Aves", "Chordata/Aves///+"),
        ("path,class,species\ntit.jpg,Aves,major", None),
        ("path,class,order\nbird.jpg,Aves,Indet", None),
        ("path,decision,note,reason,score\nnewt.jpg,keep,Aves,label,1", None),
    ],
)
def test_a_correction_gives_a_whole_lineage(tmp_path, capsys, text, lineage):
    assert followed(tmp_path, text) == ([lineage] if lineage else [])
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,class\nnewt.jpg,Avse", "newt.jpg: the source has no class called 'Avse'. Did you mean Aves"),
        ("path,class\nnewt.jpg,Anura", "column called order"),
        ("path,class,order\nnewt.jpg,Aves,Anura", "no photo of class Aves with order Anura"),
        ("path,species\nnewt.jpg,major", "order could be Passeriformes, Piciformes"),
        ("path,class\nnewt.jpg,Aves\nnewt.jpg,Insecta", "both Aves and Insecta for newt.jpg"),
        ("path,class\nnwet.jpg,Aves", "did you mean newt.jpg"),
        ("path,clas\nnewt.jpg,Aves", "clas corrects nothing. Did you mean class"),
        ("path,decision,enviroment\nnewt.jpg,keep,snow", "Did you mean environment"),
        ("path,decision,label\nnewt.jpg,keep,Aves", "Did you mean class"),
        ("path,decision,new kind\nnewt.jpg,keep,Anura", "Did you mean order"),
    ],
)
def test_an_unclear_correction_is_refused(tmp_path, text, message):
    with pytest.raises(ShiftsetError, match=message):
        followed(tmp_path, text)


@pytest.mark.parametrize(("column", "cell"), [("family", "Paridae"), ("background", "snow"), ("animal", "Aves")])
def test_a_column_that_may_be_meant_to_correct_is_named(tmp_path, capsys, column, cell):
    assert followed(tmp_path, f"path,decision,{column}\nnewt.jpg,keep,{cell}") == []
    assert f"the column {column} corrects nothing" in "".join(capsys.readouterr())


def dealt_rows(corpus, split):
    filed = corpus.uncorrected().photos
    task = choose_task(filed[filed["included"]], corpus.levels, True, split, 0)
    pool = Pool(as_filed(corpus, task), task, typical_only=split.shortcut is not None)
    pool, dealt = with_corrections(corpus, pool, choose_split(pool, split, 0))
    benchmark = as_benchmark(pool, dealt, "", pinned_kinds(pool, split))
    return benchmark.rows.assign(row=benchmark.rows.index), benchmark.design


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    "choices", [{}, {"task": "multiclass", "rank": "order"}, {"task": "multiclass", "rank": "class", "shortcut": 0.9}]
)
def test_random_corrections_leak_nothing_and_move_no_other_photo(choices, grouped):
    random = np.random.default_rng(0)
    made = wildlife(0, liking=5)
    count = len(made.photos)
    links = {"group": np.stack([np.arange(0, count, 2), np.arange(1, count, 2)])} if grouped else None
    corpus = corpus_of(made.photos, made.levels, links=links)
    photos = corpus.photos.copy()
    relabelled, moved, renamed = np.split(random.choice(count, 90, replace=False), 3)
    photos.loc[relabelled, corpus.levels] = photos[corpus.levels].sample(30, random_state=0).to_numpy()
    photos.loc[moved, "environment"] = random.integers(10, size=30)
    photos["basis"] = photos["environment"]
    photos.loc[renamed, "species"] = "other"
    corrected = replace(corpus, photos=photos, filed=corpus.photos)

    before, _ = dealt_rows(corpus, Split(**choices))
    after, design = dealt_rows(corrected, Split(**choices))
    assert not any(find_leaks(after, corrected, design).values())
    assert wrong_labels(after, corrected, design) == []
    if "shortcut" not in choices:
        named = [*relabelled, *moved]
        columns = ["manifest", "label", "part", "borrowed", "group"]
        others = [rows.drop(named, errors="ignore")[columns] for rows in (before, after)]
        pd.testing.assert_frame_equal(*others)
        assert after.index.isin(named).sum() >= (40 if grouped else 60)


@pytest.mark.slow
def test_typed_corrections_reach_the_manifests_and_can_be_undone(small):
    original = manifest_bytes(small)
    before = all_rows(small).set_index("path")
    relabelled, moved = before.query("manifest == 'da' and thing == 'red'").index[:2]
    home = before.query("manifest == 'train'")["environment_name"].iloc[0]
    small.review.write_text(f"path,thing,environment\n{relabelled},Blue,\n{moved},,{home}\n")
    stages(small, "clean", "cluster", "split", "audit")
    after = all_rows(small).set_index("path")
    assert after.loc[relabelled, ["thing", "label"]].tolist() == [
        "blue",
        before.query("thing == 'blue'")["label"].iloc[0],
    ]
    assert after["manifest"][moved] in ("train", "val", "id_test")
    assert read(small.environments).set_index("path")["environment_name"][moved] == home
    pd.testing.assert_frame_equal(after.drop([relabelled, moved]), before.drop([relabelled, moved]))
    assert "the labels of 1 and the environment of 1" in small.datasheet.read_text()

    small.review.write_text(f"path,environment\n{moved},nroth\n")
    with pytest.raises(ShiftsetError, match="Did you mean north"):
        stages(small, "clean", "cluster")
    small.review.write_text("path,thing,environment\n")
    stages(small, "clean", "cluster", "split")
    assert manifest_bytes(small) == original


def test_a_photo_that_crosses_the_included_taxa_or_lacks_a_kind_is_placed_or_named(work, capsys):
    rows = all_rows(work)
    strangers = rows.query("manifest == 'far_ood'")
    placed, unplaced = strangers["path"][:2]
    leaving, kindless = rows.query("manifest == 'da' and label == 0")["path"][:2]
    lines = [f"{placed},,Passeriformes,snow", f"{unplaced},,Passeriformes,", f"{kindless},Aves,,"]
    lines.append(f"{leaving},{strangers['class'].iloc[0]},,")
    work.review.write_text("\n".join(["path,class,order,environment", *lines]))
    stages(work, "clean", "cluster", "split", "audit", "review")
    after = all_rows(work).set_index("path")
    assert after.loc[[placed, leaving], ["manifest", "label"]].to_numpy().tolist() == [["da", 1], ["far_ood", 0]]
    assert leaving not in set(read(work.environments)["path"])
    assert set(rows["path"]) - set(after.index) == {unplaced, kindless}
    said = " ".join("".join(capsys.readouterr()).split())
    assert f"Give its class and order on the page or in review.csv. That is so for 1: {kindless}" in said
    assert f"Give it one on the page or in review.csv. That is so for 1: {unplaced}" in said
    assert Corpus.read(work).photos.set_index("path")["class"][kindless] == "Aves"


def test_a_training_photo_that_is_corrected_in_two_steps_is_not_tested_unawares(work, capsys):
    rows = all_rows(work)
    trained = rows.query("manifest == 'train' and label == 0")["path"].iloc[0]
    tested = rows.query("manifest == 'da' and label == 0")["path"].iloc[0]
    unseen = rows.query("manifest == 'ood' and label == 1")["order"].iloc[0]
    unclear = read(work.removed).query("reason == 'unclear'")["path"].iloc[0]

    def run(*lines, extends=None):
        work.review.write_text("\n".join(["path,class,order", *lines]))
        return stages(work, "clean", "cluster", "split", changes={"split.extends": extends})

    said = run(f"{trained},Aves,", f"{tested},,{unseen}", f"{unclear},,{unseen}")
    assert f"once they have a kind and an environment: {trained}." in said
    assert f"keep it on the page or in review.csv. That is so for 1: {unclear}" in capsys.readouterr().err
    corrected = shutil.copytree(work.manifests, work.root / "corrected")

    again = run(f"{trained},,{unseen}", f"{tested},,{unseen}", extends=re.search("split.extends=(.+)`", said)[1])
    assert trained not in set(all_rows(work)["path"])
    assert "may come back" not in again
    assert "labels 1 of them otherwise" not in again
    assert "it is removed" not in capsys.readouterr().err
    assert f"labels 1 of them otherwise, and is followed: {tested}." in run(extends=str(corrected))
