"""Classes that are named by numbers, whose labels may be other numbers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from helpers import taxa
from made_up import benchmark_of, corpus_of, named
from shiftset import ShiftsetError
from shiftset.benchmark.scoring.outside import line_up
from shiftset.benchmark.scoring.predictions import answers


def numbered(held_out):
    photos = [{"class": str(name), "environment": place} for name in range(12) for place in (0, 1) for _ in range(30)]
    corpus = corpus_of(named(taxa(photos)), levels=("class",), given=True)
    return benchmark_of(corpus, task="multiclass", held_out=held_out)


def accuracy(rows, design, **columns):
    table = pd.DataFrame({"path": rows["path"]} | columns).reset_index(drop=True)
    predicted = answers(line_up(table, rows, design, "mine")[0])[0]
    return np.mean((predicted == rows["label"])[rows["label"] >= 0])


def one_hot(values, start, names):
    return {f"{start}{name}": (values.clip(lower=0) == place).astype(float) for place, name in enumerate(names)}


@pytest.mark.parametrize("held_out", [[], ["3", "7"], ["11"]])
def test_a_perfect_model_is_perfect_by_label_and_by_name(held_out):
    rows, design = numbered(held_out)
    assert design.classes == [str(name) for name in range(12) if str(name) not in held_out]
    assert accuracy(rows, design, prediction=rows["label"]) == accuracy(rows, design, prediction=rows["class"]) == 1
    for names in (range(len(design.classes)), design.classes):
        assert accuracy(rows, design, **one_hot(rows["label"], "probability_", names)) == 1


def test_manifests_whose_classes_are_in_the_order_of_text_ask_which_is_meant():
    rows, design = numbered([])
    classes = sorted(design.classes)
    design = replace(design, classes=classes, labels={name: label for label, name in enumerate(classes)})
    rows = rows.assign(label=rows["class"].map(design.labels))
    for columns in ({"prediction": rows["label"]}, one_hot(rows["label"], "probability_", range(12))):
        with pytest.raises(ShiftsetError, match="label 2 is the class 10"):
            accuracy(rows, design, **columns)
    assert accuracy(rows, design, predicted_label=rows["label"]) == 1
    assert accuracy(rows, design, predicted_class=rows["class"]) == 1
    assert accuracy(rows, design, **one_hot(rows["label"], "probability_label_", range(12))) == 1
    assert accuracy(rows, design, **one_hot(rows["label"], "probability_class_", classes)) == 1
