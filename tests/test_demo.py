"""What is planted in the demo is what is found, and nothing is found without it."""

import re
import shlex
from io import StringIO

import pandas as pd

from helpers import cli, read, stages
from shiftset.project.outcome import outcome_lines

PROBES = ("clip", "dino")


def flagged(work, model):
    return set(read(work.slices).query("model == @model and verdict in ['fails', 'cannot be told apart']")["name"])


def test_the_planted_kind_is_blamed_and_its_scene_is_not(demo, truth):
    planted = truth[truth["looks_like"] == "Aves"]
    assert set(planted["path"].str.split("_").str[3:5].str.join("/")) == {"Mammalia/Chiroptera"}
    assert planted["background"].mode().tolist() == ["sky"]
    slices = read(demo.slices).query("name in ['Chiroptera', 'sky']").set_index(["model", "name"])
    costs = read(demo.effects).set_index(["model", "effect"])
    for model in PROBES:
        assert flagged(demo, model) == {"Chiroptera"}
        assert slices.loc[(model, "Chiroptera"), "accuracy"] < 0.3
        assert slices.loc[(model, "sky"), "verdict"] == "explained"
        assert costs["low"][model, "kinds"] > 0.04 > costs["high"][model, "surroundings"]
        assert read(demo.classification).query("model == @model")["beats_chance"].astype(int).all()
    ending = (demo.root / "printed.txt").read_text().partition("Finding, ")[2].splitlines()
    assert ending[0].endswith(": New kinds hurt more than new surroundings.")
    assert re.match(r"  Chiroptera \(bats\) +order +\d+ of \d+ wrong +all taken for Aves", ending[2])
    assert ending[3].startswith("  “sky” looks bad")
    assert ending[-1].startswith("Next:")


def test_without_the_plant_nothing_is_blamed(work, truth):
    bats = truth["path"][truth["looks_like"] != ""]
    work.review.write_text("path,decision\n" + "".join(f"{path},drop\n" for path in bats))
    names = "clean", "cluster", "split", "audit", "train@clip", "train@dino", "evaluate", "study"
    stages(work, *names, changes={"train.models": list(PROBES), "evaluate.draws": 100})
    assert [flagged(work, model) for model in PROBES] == [set(), set()]
    assert read(work.effects).query("effect == 'kinds'")["estimate"].max() < 0.04
    ending = "\n".join(outcome_lines(work, None))
    assert "no kind or environment is shown to fail" in ending
    assert not any(words in ending for words in ("hurt more", "looks bad", "collect"))


def test_the_printed_commands_give_the_printed_figures(demo, truth):
    printed = (demo.root / "printed.txt").read_text()
    drawn = truth.set_index(truth["path"].str.rpartition("/")[2])

    def table_of(name):
        arguments = shlex.split(re.search(rf"`shiftset ({name} synthetic.+?)`", printed)[1])
        lines = [line for line in cli(*arguments, cwd=demo.root).splitlines() if re.match(r"path,|\w+\.jpg,", line)]
        return pd.read_csv(StringIO("\n".join(lines))).join(drawn[["figure", "background"]], on="path")

    decisions = table_of("filter")
    assert not set(decisions["path"]) & set(read(demo.manifests / "train.csv")["path"].str.rpartition("/")[2])
    seen = decisions["figure"].isin(["songbird", "cat", "pig", "frog"])
    for group, rows, least, most in [
        ("seen kinds in training scenes", seen & decisions["background"].isin(["foliage", "grass"]), 0.8, 1),
        ("bats", decisions["figure"] == "bat", 0, 0.1),
        ("other animals, plants and fungi", decisions["figure"].isin(["fish", "turtle", "flower", "mushroom"]), 0, 0.1),
    ]:
        accepted = decisions["decision"][rows] == "accept"
        assert re.search(rf"\n  {group} +{accepted.sum()} of {len(accepted)}\n", printed)
        assert least <= accepted.mean() <= most

    picked = table_of("collect")["figure"].value_counts()
    assert picked.sum() == 10
    assert {"bat", "kingfisher", "pigeon", "rabbit"} & set(picked.index)  # kinds that training lacks
    assert all(f"{count} {figure}" in printed for figure, count in picked.items())
