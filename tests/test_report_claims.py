"""Each claim of the first screen is made where it is true, and only there."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from shiftset.evaluate.recommend import ranking
from shiftset.project import settings
from shiftset.report import stage
from shiftset.report.check import weakest
from shiftset.report.drawing import Axis, Panel
from shiftset.report.findings import verdict
from shiftset.report.headline import detector_caveat, shortcut_gaps
from shiftset.report.run import graded_answers
from shiftset.report.stage import without_folders
from shiftset.schema.results import read_results, write_results
from shiftset.schema.workspace import Workspace

pytest_plugins = ["small"]


def study(**models):
    """Each model's cost of surroundings, and perhaps of kinds. Every interval reaches 2 points, and 12 for others."""

    def row(model, estimate, **key):
        figures = {"estimate": estimate, "low": estimate - 0.02, "high": estimate + 0.02}
        figures |= {"others_low": estimate - 0.12, "others_high": estimate + 0.12}
        counts = {"splits": 30, "classes": 2, "kinds": 9, "environments": 10}
        return {"task": "binary", "model": model, "beats_chance": int(model != "guess")} | figures | counts | key

    effects = [
        row(m, cost, effect=name) for m, costs in models.items() for name, cost in zip(("surroundings", "kinds"), costs)
    ]
    gaps = [row(m, costs[1] - costs[0], measure="kinds_less_surroundings") for m, costs in models.items() if costs[1:]]
    return {
        "effects": pd.DataFrame(effects),
        "measures": pd.DataFrame(gaps, columns=[*row("", 0), "measure"]),
        "methods": pd.DataFrame({"model": ["adapted"], "difference": [0.1]}),
    }


@pytest.mark.parametrize(
    ("models", "claim"),
    [
        ({"a": (0.01, 0.1), "adapted": (0.2, 0.1)}, "New kinds hurt more than new surroundings."),
        ({"a": (0.1, 0.01)}, "New surroundings hurt more than new kinds."),
        ({"a": (0.1, 0.115)}, "It is inconclusive which shift hurts more."),
        ({"a": (0.1, 0.105)}, "New kinds and new surroundings cost about the same."),
        ({"a": (-0.1, 0.0)}, "Neither shift costs as much as 3 points."),
        ({"a": (0.0, 0.1), "guess": (0.0, 0.0)}, "For a, new kinds hurt more than new surroundings."),
        ({"guess": (0.0,)}, "No model is shown to beat chance, so the study cannot say what a shift costs."),
        ({"a": (0.1,)}, "New surroundings cost accuracy."),
        ({"a": (0.015,)}, "The cost of new surroundings is inconclusive."),
        ({"a": (0.005,)}, "The cost of new surroundings is small, under 3 points."),
        ({"a": (-0.1,)}, "New surroundings bring a gain."),
        (
            {"a": (0.0, 0.1), "b": (0.1, 0.0)},
            "For a, new kinds hurt more than new surroundings; for b, new surroundings hurt more than new kinds.",
        ),
    ],
)
def test_which_shift_hurts_more(models, claim):
    assert verdict(study(**models), "binary").claim == claim


@pytest.mark.parametrize(
    ("models", "limited"),
    [
        ({"a": (0.0, 0.1)}, ["That"]),
        ({"a": (0.0, 0.3), "b": (0.1,)}, ["For b, that"]),
        ({"a": (0.0, 0.3)}, []),
        ({"a": (0.015,)}, []),
    ],
)
def test_a_finding_is_limited_to_these_kinds_unless_the_wider_interval_bears_it_out(models, limited):
    said = " ".join(verdict(study(**models), "binary").details)
    assert re.findall(r"(.*) holds for these photos, but is not shown for other", said) == limited


def test_no_study_gives_no_answer():
    assert verdict(study(), "binary") is None


@pytest.mark.parametrize(
    ("low", "high", "beats_chance", "claim"),
    [
        (0.05, 0.4, 1, "leans on the shortcut"),
        (-0.05, 0.4, 1, "may or may not lean on the shortcut"),
        (-0.01, 0.02, 1, "leans on the shortcut by less than 3 points, if at all"),
        (-0.01, 0.02, 0, "not shown to beat chance"),
    ],
)
def test_leaning_on_the_shortcut(low, high, beats_chance, claim):
    row = {"shortcut_gap": 0.2, "shortcut_gap_low": low, "shortcut_gap_high": high, "worst_group_accuracy": 0.6}
    chart = shortcut_gaps(pd.DataFrame([row | {"model": "a", "beats_chance": beats_chance}]))
    assert [label.note for label in chart.rows] == [claim]
    assert [gap.value for gap in chart.cells.values()] == [20]


@pytest.mark.parametrize(("low", "rejected", "said"), [(0.45, 0.5, "not shown"), (0.7, 0.5, "50%"), (0.7, 0.1, "")])
def test_the_detectors_caveat(low, rejected, said):
    studied = pd.DataFrame({"manifest": ["da", "ood"], "auroc": 0.8, "low": [0.4, low], "high": 0.9})
    scored = pd.DataFrame({"manifest": ["da", "ood"], "rejected": [rejected, 0.9], "id_test_rejected": 0.05})
    for caveat in (
        detector_caveat(studied, scored.assign(auroc_low=0.6)),
        detector_caveat(studied[:0], scored.assign(auroc_low=[0.6, low])),
    ):
        assert said in caveat if said else caveat == ""
    assert "rejects" not in detector_caveat(studied, scored.assign(auroc_low=0.45))


def test_one_unlucky_photo_is_not_among_the_weakest_classes():
    accuracy = [0, 0.9, 0.5, 0.6, 0.7, 0.8]
    slices = pd.DataFrame({"level": "class", "name": list("abcdef"), "within": None, "accuracy": accuracy, "low": 0})
    chart = weakest(slices.assign(high=[0.98, 0.95, 0.55, 0.65, 0.75, 0.85]), "class")
    assert [label.name for label in chart.rows] == list("cdefb")
    assert not weakest(slices.assign(high=1), "environment").cells


def test_any_scale_has_a_few_round_ticks_inside_it():
    assert list(Axis(-31, 67).ticks) == ["−25", "0", "25", "50"]
    random = np.random.default_rng(0)
    for size in 10 ** random.uniform(-6, 6, 200):
        low = size * random.normal()
        axis = Axis(low, low + size)
        assert 1 <= len(axis.ticks) <= 5
        assert all(0 <= axis.at(float(text.replace("−", "-"))) <= 100 for text in axis.ticks)


def test_a_line_is_drawn_upwards_and_skips_what_is_missing():
    panel = Panel("", Axis(0, 10), Axis(1, 3))
    panel.draw([0, 5, 7, 10], [1, 2, np.nan, 3], "red")
    panel.draw([], [], "blue")
    assert panel.paths == [("line", "red", "M0,140 100,70 200,0")]


def test_a_detector_that_lacks_a_set_has_no_mean():
    rows = [("a", "da", 0.1), ("a", "ood", 0.6), ("a", "far_ood", 0.8), ("b", "far_ood", 1.0)]
    means = ranking(pd.DataFrame(rows, columns=["model", "manifest", "auroc"]).assign(detector="d"))
    assert means.tolist() == pytest.approx([0.7, float("nan")], nan_ok=True)


def test_the_report_marks_a_model_at_chance_and_speaks_in_the_sources_own_words(small):
    page = small.report_no_photos.read_text()
    assert "clip (not shown to beat chance)" not in page  # the tiny encoder's zero-shot is at chance
    assert "of the same thing" in page
    assert ">recommended<" in page
    assert "species" not in "".join(re.findall(r'<section id="classification">.*?</section>|<th.*?</th>', page, re.S))

    for path in (small.classification, small.detection, small.methods):
        write_results(path, read_results(path).assign(beats_chance=0))
    written = Workspace(small.root / "written")
    written.report.parent.mkdir(parents=True)
    stage.run(small, written, settings.load(small.params))
    page = written.report_no_photos.read_text()
    assert "To filter new photos, use" not in page
    assert ">recommended<" not in page
    assert "Do not rely on its answers" in page
    cells = re.findall(r"<td[^>]*>clip\b(.*?)</td>", page)
    assert set(cells) == {" <small>not shown to beat chance</small>"}
    assert "<figcaption>clip (not shown to beat chance)</figcaption>" in page


def test_a_photo_without_an_answer_is_no_mistake():
    scores = pd.DataFrame({"model": "a", "manifest": "da", "label": 1, "probability": [0.2, 0.9, None]})
    design = SimpleNamespace(classes=["rest", "target"], binary=True)
    found = graded_answers(scores.assign(prediction=pd.array([0, 1, None], "Int64")), design)
    assert found[["said", "sure", "right"]].to_numpy().tolist() == [["rest", 0.8, False], ["target", 0.9, True]]


def test_folders_are_cut_from_whatever_quotes_them():
    shortened = without_folders({"model": "local-dir:/home/my name/clip", "files": ["/home/p.csv"], "rank": "a/b"})
    assert shortened("a probe on local-dir:/home/my name/clip, a/b") == "a probe on local-dir:clip, a/b"
    assert shortened(["/home/p.csv"]) == "['p.csv']"
