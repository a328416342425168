"""Models whose failures are planted, on made-up photos in which kinds and environments go together."""

from types import SimpleNamespace

import numpy as np
import pandas as pd

from shiftset.benchmark.scoring.slices import Slicing, find_slices

DESIGN = SimpleNamespace(levels=["class", "order", "genus", "species"], class_rank="class", kind_rank="order")


def habitats(random, at_home=0.7, orders=30, environments=10):
    """Species of ten photos. Each order has a home, where `at_home` of its photos are.

    Order 0 has 50 photos, and is at home in the large environment 0. The last environment has 50 photos too, and
    `at_home` of those are of order 1.
    """
    species = np.r_[5, 10, random.integers(2, 16, orders - 2)]
    order = np.repeat(np.arange(orders), 10 * species)
    elsewhere = random.integers(environments - 1, size=len(order))
    environment = np.where(random.random(len(order)) < at_home, order % (environments - 1), elsewhere)
    residents = round(50 * at_home)
    environment[random.choice(np.flatnonzero(order == 1), residents, replace=False)] = environments - 1
    environment[random.choice(np.flatnonzero(order > 1), 50 - residents, replace=False)] = environments - 1
    number = np.arange(len(order))
    names = {
        "class": order % 3,
        "order": order,
        "genus": 1000 * order + number // 20,
        "species": number // 10,
        "group": number,
    }
    rows = pd.DataFrame({level: [f"{level} {value}" for value in values] for level, values in names.items()})
    return rows.assign(environment_name=[f"place {value}" for value in environment])


def slices_of(rows, wrong):
    table = find_slices("model", Slicing(rows, DESIGN), np.asarray(wrong), np.full(len(rows), "other"))
    return table.drop_duplicates("name").set_index("name")


def trial(random, planted, base=0.05, excess=0.2, **world):
    """The slices of a model with `excess` error on the order or the place that is `planted`, if any."""
    rows = habitats(random, **world)
    inside = (rows["order"] == planted) | (rows["environment_name"] == planted)
    return slices_of(rows, random.random(len(rows)) < base + excess * inside)
