"""What `shiftset run` prints."""

import shutil

from helpers import cli
from shiftset.project.closing import closing_lines
from shiftset.project.repro import without_chatter
from shiftset.schema.results import read_results, write_results

pytest_plugins = ["small"]

DVC = """Running stage 'scan':
> shiftset scan
Updating lock file 'dvc.lock'

Stage 'embed' didn't change, skipping
Stage 'clean' is cached - skipping run, checking out outputs
Running stage 'train@my-net':
> shiftset train my-net
Running stage 'mine':
> python mine.py
Updating my own files
Stage 'report' didn't change, skipping

To track the changes with git, run:

\tgit add dvc.lock
Use `dvc push` to send your updates to remote storage.
"""


def test_stages_and_a_users_own_output_stay_and_the_chatter_goes():
    assert "\n".join(without_chatter(DVC.splitlines(keepends=True))).split("\n\n") == [
        "\nUp to date: embed, clean.",
        "Running train@my-net",
        "Running mine\n> python mine.py\nUpdating my own files",
        "Up to date: report.",
    ]


def test_a_run_ends_with_what_to_open_and_claims_nothing_without_a_study(small):
    output = cli("run", cwd=small.root)
    assert output.endswith("Open data/results/report.html. The benchmark to hand on is data/manifests.\n")
    assert "No study has measured" in output
    assert not any(words in output for words in ("Finding", "lock file", "git add", "> shiftset"))


def test_the_finding_follows_the_study_and_a_partial_run_gives_none(demo, small):
    shutil.rmtree(small.study)
    shutil.copytree(demo.study, small.study)
    effects = read_results(demo.effects).query("effect == 'surroundings' and model == 'clip'")
    measures = read_results(small.study / "measures.csv")
    write_results(small.study / "measures.csv", measures[measures["measure"] != "kinds_less_surroundings"])
    for low, claim in [(0.05, "New surroundings cost accuracy."), (-0.05, "is inconclusive.")]:
        write_results(small.effects, effects.assign(low=low, estimate=0.1, high=0.2))
        assert closing_lines(small, None)[0].endswith(claim)
    assert closing_lines(small, "audit") == ["Stopped after audit. `shiftset run` goes on to the report."]
