"""The task that `init` sets up when the user names none."""

from pathlib import Path

import pytest

from made_up import photos_of
from shiftset.corpus.sources.listing import Listing
from shiftset.params import Params
from shiftset.project.create import pick_task

MAMMALS = [("Mammalia", order, [20] * 19) for order in ("Rodentia", "Carnivora", "Artiodactyla")]
BIRDS = [("Aves", order, [20] * 19) for order in ("Passeriformes", "Galliformes")]
FEW_BIRDS = [("Aves", order, [2] * 4 + [0] * 15) for order in ("Passeriformes", "Galliformes")]
BIRDS_OF_ONE_SITE = [("Aves", order, [200] + [0] * 18) for order in ("Passeriformes", "Galliformes")]
MULTICLASS = {"split.task": "multiclass"}


def picked(counts, sites=True, traps=False, rare_species=False):
    photos = photos_of(counts).drop(columns="sha256")
    photos["species"] = photos["order"] + " " + (photos.index if rare_species else photos.index % 2).astype(str)
    photos["family"] = photos["order"] + "idae"
    photos["environment"] = photos["environment"].astype("str")
    photos = photos if sites else photos.drop(columns="environment")
    return pick_task(
        Listing(Path(), photos, "table", ["class", "order", "family", "species"], True, traps=traps), Params()
    )


@pytest.mark.parametrize("sites", [True, False])
def test_a_taxonomy_that_suits_it_gets_birds_against_others(sites):
    assert picked(MAMMALS + BIRDS, sites) == ({}, [])


@pytest.mark.parametrize(
    ("counts", "reason"),
    [
        (MAMMALS, "does not have several kinds of Aves"),
        (MAMMALS + FEW_BIRDS, "under 10% of the photos"),
        (MAMMALS + BIRDS_OF_ONE_SITE, "would be refused. No valid split"),
    ],
)
def test_any_other_gets_all_its_classes_and_the_reason(counts, reason):
    task, (note,) = picked(counts)
    assert task == MULTICLASS
    assert reason in note


@pytest.mark.parametrize("birds", [BIRDS, FEW_BIRDS])
def test_a_camera_trap_gets_its_species(birds):
    assert picked(MAMMALS + birds, traps=True)[0] == MULTICLASS | {"split.rank": "species"}


@pytest.mark.slow
def test_species_that_are_too_rare_to_train_on_give_way_to_a_level_above():
    assert picked(MAMMALS, traps=True, rare_species=True)[0] == MULTICLASS | {"split.rank": "order"}
