"""What `shiftset run` prints."""

import shutil

import pytest

from helpers import cli
from shiftset.project.outcome import outcome_lines
from shiftset.schema.results import read_results, write_results

pytest_plugins = ["small"]


@pytest.mark.slow
def test_stages_and_a_users_own_output_stay_and_the_chatter_goes(small):
    with small.pipeline.open("a") as pipeline:
        pipeline.write("  mine:\n    cmd: echo Updating my own files\n    deps: [data/results/audit.json]\n")
    output = cli("run", "mine", "--set", "split.held_out=red", cwd=small.root)
    assert "Updating my own files\n" in output
    assert "\nRunning split\n" in output
    assert "Brought up to date: split, audit, mine." in output
    assert not any(words in output for words in ("Running embed", "Running stage", "didn't change", "Everything was"))


def test_a_run_ends_with_what_to_open_and_claims_nothing_without_a_study(small):
    output = cli("run", cwd=small.root)
    assert output.endswith("Open data/results/report.html. The benchmark to hand on is data/manifests.\n")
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
        assert outcome_lines(small, None)[0].endswith(claim)
    assert outcome_lines(small, "audit") == ["Stopped after audit. `shiftset run` goes on to the report."]
