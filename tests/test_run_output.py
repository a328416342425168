"""What `shiftset run` and `--help` print."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from typer.main import get_command

from helpers import cli
from shiftset.benchmark.audit.explain import at_a_glance
from shiftset.benchmark.scoring.slices import Slicing, find_slices
from shiftset.cli import app
from shiftset.io.console import aligned, say
from shiftset.models.stage import _kept_epochs
from shiftset.params import Params
from shiftset.project.outcome import outcome_lines
from shiftset.report.console import cost_lines, slice_lines
from shiftset.schema.design import read_design
from shiftset.schema.manifests import read_manifests
from shiftset.schema.records import Audit, EnvironmentMeasures, Shift
from shiftset.schema.results import read_results, write_results

pytest_plugins = ["small"]


@pytest.mark.slow
def test_stages_and_a_users_own_output_stay_and_the_chatter_goes(small):
    with small.pipeline.open("a") as pipeline:
        pipeline.write("  mine:\n    cmd: echo Updating my own files\n    deps: [data/results/audit.json]\n")
    output = cli("run", "mine", "--set", "split.held_out=red", cwd=small.root)
    assert "Updating my own files\n" in output
    assert "\nsplit (" in output
    assert "Brought up to date: split, audit, mine." in output
    assert not any(words in output for words in ("embed (", "Running stage", "didn't change", "Everything was"))


def test_a_run_ends_with_what_to_open_and_claims_nothing_without_a_study(small):
    output = cli("run", cwd=small.root)
    assert re.search(r"\nReport: +data/results/report.html\nBenchmark: +data/manifests\nNext: +`shiftset .*\n$", output)
    assert "No study has measured" in output
    assert "Everything was up to date." in output
    assert not any(words in output for words in ("Finding", "lock file", "git add", "> shiftset"))


def test_the_finding_follows_the_study_and_a_partial_run_gives_none(demo, small):
    shutil.rmtree(small.study)
    shutil.copytree(demo.study, small.study)
    effects = read_results(demo.effects).query("effect == 'surroundings' and model == 'clip'")
    measures = read_results(small.study / "measures.csv")
    write_results(small.study / "measures.csv", measures[measures["measure"] != "kinds_less_surroundings"])
    for low, claim in [(0.05, "New surroundings cost accuracy."), (-0.05, "is inconclusive.")]:
        write_results(small.effects, effects.assign(low=low, estimate=0.1, high=0.2))
        assert outcome_lines(small, None)[1].endswith(claim)
    assert outcome_lines(small, "audit") == ["Stopped after audit. `shiftset run` goes on to the report."]


def test_a_run_ends_with_the_slice_that_fails_and_only_then_advises_collect(small):
    design = read_design(small.manifests)
    rows = read_manifests(small.manifests, design).query("label >= 0")

    def ending(wrong):
        said = np.full(len(rows), "[bold]teapot", object)
        write_results(small.slices, find_slices("clip", Slicing(rows, design), wrong.to_numpy(), said))
        return "\n".join(outcome_lines(small, None))

    south = rows["environment_name"] == "south"
    assert f"  south  surroundings  {south.sum()} of {south.sum()} wrong  all taken for [bold]teapot\n" in ending(south)
    assert "shiftset collect" in ending(south)
    scattered = ending(pd.Series(np.arange(len(rows)) % 9 == 0))
    assert "no kind or environment is shown to fail" in scattered
    assert "collect" not in scattered


def test_three_slices_are_listed_and_a_tangled_one_says_so():
    slices = pd.DataFrame({"name": list("abcde"), "verdict": ["cannot be told apart", "fails", "fails", "fails", ""]})
    slices = slices.assign(level="order", within="", photos=40, mistakes=10, accuracy=0.75)
    slices = slices.assign(mistaken_for="x", mistaken_count=[10, 6, 5, 5, 5], mostly="snow", mostly_count=9)
    assert slice_lines(slices, "m") == [
        "Where m fails, the worst 3 of 4 slices:",
        "  a  order  10 of 40 wrong  cannot be told apart from snow",
        "  b  order  10 of 40 wrong  mostly taken for x",
        "  c  order  10 of 40 wrong",
    ]


def test_the_studys_table_compares_the_same_classes_and_marks_chance():
    effects = pd.DataFrame(
        [
            ("a", "surroundings", 0.01, 9, 1),
            ("a", "surroundings_same_classes", 0.03, 2, 1),
            ("a", "kinds", 0.2, 2, 1),
            ("b", "surroundings", 0.05, 9, 0),
        ],
        columns=["model", "effect", "estimate", "classes", "beats_chance"],
    ).eval("low = estimate - 0.02\nhigh = estimate + 0.01")
    assert [re.split("  +", line)[1:] for line in cost_lines(effects.assign(task="multiclass"))[1:]] == [
        ["a", "20.0 (18.0 to 21.0)", "3.0 (1.0 to 4.0)", "on the 2 classes with both costs"],
        ["b", "not measured", "5.0 (3.0 to 6.0)", "not shown to beat chance"],
    ]


def test_the_audits_table_confirms_and_warns_only_on_evidence(small):
    def printed(shift, shortcut, overlap, stability):
        environments = EnvironmentMeasures(ami_with={"class": overlap}, stability=stability)
        measured = {"shifts": {"id_test": shift, "da": shift}, "shortcut": {"train": shortcut, "chance": 0.6}}
        return "\n".join(
            at_a_glance(Audit.read(small.audit).model_copy(update=measured | {"environments": environments}))
        )

    found = printed(Shift(scene=0.5, scene_p=0.001), 0.9, 0.5, 0.5)
    assert re.search(r"da.csv  confirmed\nbackground shortcut +strong\n", found)
    assert found.count("Warning") == 3
    assert re.search(r"not confirmed\nbackground shortcut +none found$", printed(Shift(scene=0.5), 0.6, 0.1, 0.9))
    assert "too few photos" in printed(Shift(), 0.6, 0.1, None)


def test_only_a_network_names_its_epoch():
    sections = Params(train={"resnet": {"kind": "classifier", "epochs": 3}}).train.sections
    two_candidates = [9, 8, 7, 6, 1, 5]
    assert _kept_epochs(sections["resnet"], [two_candidates]) == " Kept epoch 2 of 3."
    assert _kept_epochs(sections["resnet"], [[1, 2, 3], [3, 2, 1]]) == " Kept epochs 1, 3 of 3."
    assert _kept_epochs(sections["resnet"].model_copy(update={"method": "dfr"}), [two_candidates]) == ""
    assert _kept_epochs(sections["clip"], [two_candidates]) == ""


@given(st.lists(st.tuples(st.text("a鳥é \t\n[]"), st.integers(0, 10**6).map(str)), min_size=1))
def test_a_tables_lines_end_together_whatever_the_names(rows):
    lines = "\n".join(aligned(rows, "<>")).splitlines()
    assert len({cell_len(line) for line in lines}) == 1
    assert [line.split() for line in lines] == [[*name.split(), count] for name, count in rows]


def test_users_text_is_no_markup(capsys):
    say(text := "[red]:bird:[/] " + "long " * 40 + "name")
    assert capsys.readouterr().err == text + "\n"


def test_help_lists_each_command_once_under_its_purpose(tmp_path):
    printed = cli("--help", cwd=tmp_path).partition("Build a benchmark:")[2]
    groups = [re.findall(r"^  (\w+) ", part, re.MULTILINE) for part in printed.split("\n\n")]
    assert [names[0] for names in groups] == ["demo", "check", "verify", "fetch"]
    assert sorted(name for names in groups for name in names) == sorted(get_command(app).commands.keys() - {"code"})
