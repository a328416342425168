import re
import shutil

import pytest

from helpers import REPOSITORY
from shiftset import ShiftsetError
from shiftset.params import BUILT_IN, Params
from shiftset.project import settings
from shiftset.project.upgrade import plan_upgrade, require_exact_models
from shiftset.schema.workspace import Workspace

SHIPPED = REPOSITORY / "params.yaml"


def load(*assignments):
    return settings.load(SHIPPED, settings.parse(assignments))


def test_the_shipped_file_spells_out_every_default():
    assert set(settings._keys(settings.read_yaml(SHIPPED))) == set(settings._keys(Params().model_dump()))
    assert load().model_dump() == Params().model_dump()
    assert (load().cluster.n_clusters, load().cluster.size_min, load().source.include) == (
        10,
        2000,
        "Animalia/Chordata",
    )


def test_values_as_people_type_them():
    params = load("train.vae.learning_rate=1e-4", "split.train_environments=2,7", "split.target=no", "embed.device=CPU")
    assert params.train.vae.learning_rate == 0.0001
    assert params.split.train_environments == ["2", "7"]
    assert (params.split.target, params.embed.device) == ("no", "cpu")
    assert load("source.path=/a: b #c").source.path == "/a: b #c"
    assert load("source.include=[Animalia, Arthropoda]").source.include == "Animalia/Arthropoda"


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("cluster.min_size=5", "Did you mean cluster.size_min"),
        ("clustr.n_clusters=5", "Did you mean cluster"),
        ("cluster.size_min=0.2", "at most 0.1"),
        ("cluster.size_min=1.5", "whole number"),
        ("cluster.n_clusters=true", "not true or false"),
        ("cluster.features=colour", "'scene'"),
        ("train.models=clop", "Did you mean clip"),
        ("train.vae.epoch=3", "Did you mean train.vae.epochs"),
        ("clean.unclear_fraction=.nan", "clean.unclear_fraction"),
        ("seed", "key=value"),
    ],
)
def test_mistakes_are_named(assignment, message):
    with pytest.raises(ShiftsetError, match=message):
        load(assignment)


@pytest.fixture
def bare(tmp_path):
    for name in ("dvc.yaml", "params.yaml"):
        shutil.copy(REPOSITORY / name, tmp_path)
    return Workspace(tmp_path)


def test_saving_keeps_comments_and_refuses_bad_values(bare):
    assert plan_upgrade(bare, {"seed": 7}).apply() == []
    assert bare.params.read_text() == SHIPPED.read_text().replace("seed: 0", "seed: 7")
    with pytest.raises(ShiftsetError):
        plan_upgrade(bare, {"seed": 8, "nonsense": 1})
    assert settings.load(bare.params).seed == 7


@pytest.mark.parametrize(
    ("typed", "names"), [("clip", ["clip"]), ("clip, dino", ["clip", "dino"]), ("[CLIP, clip]", ["clip"])]
)
def test_dvc_is_given_a_list_of_exact_names(bare, typed, names):
    bare.params.write_text(re.sub(r"models: \[.*\]", f"models: {typed}", SHIPPED.read_text()))
    with pytest.raises(ShiftsetError, match="Run `shiftset run`"):
        require_exact_models(bare, settings.load(bare.params))
    plan_upgrade(bare, {}).apply()
    assert settings.read_yaml(bare.params)["train"]["models"] == names
    assert "# each has a section below" in bare.params.read_text()
    require_exact_models(bare, settings.load(bare.params))


def test_a_deleted_section_comes_back_only_if_its_model_is_listed(bare):
    bare.params.write_text("train:\n  models: [dino]\n  clip: {kind: classifier}\n")
    before = settings.load(bare.params)
    assert "train.dino" in plan_upgrade(bare, {}).apply()[0]
    assert settings.read_yaml(bare.params)["train"].keys() & BUILT_IN.keys() == {"dino", "clip"}
    assert settings.load(bare.params) == before


def test_the_papers_recipe_is_one_setting():
    resnet, smooth, vae = map(load("train.recipe=paper").train.sections.get, ("resnet", "resnet_smooth", "vae"))
    assert (resnet.epochs, resnet.learning_rate, resnet.halve_every) == (200, 0.01, 40)
    assert (smooth.alpha, vae.epochs, vae.batch_size) == (0.9, 100, 128)


@pytest.mark.parametrize(("key", "value"), [("epochs", 1), ("learning_rate", 0.001), ("halve_every", 0)])
def test_a_value_that_is_set_outranks_the_recipe(key, value):
    assert getattr(load("train.recipe=paper", f"train.resnet.{key}={value}").train.sections["resnet"], key) == value


def test_the_manual_explains_every_parameter():
    page = (REPOSITORY / "docs/reference/parameters.md").read_text()
    for key in settings._keys(Params().model_dump()):
        assert key.count(".") == 0 or re.search(rf"[`.]{key.rpartition('.')[2]}[`.]", page) or key[6:] in BUILT_IN, key


@pytest.mark.parametrize("was", ["[clip]  # why", "clip  # why", "  # why\n  - clip", "\n  # why\n  - clip  # and why"])
@pytest.mark.parametrize("now", ["dino", ["dino", "vae"], None])
def test_a_changed_list_leaves_the_other_lines_whole(was, now):
    text = f"train:\n  models: {was}\n  recipe: null  # a remark\n  seeds: 1\n  head: orders\n"
    saved = settings.dump(settings.change(settings.parse_yaml(text, comments=True), {"train.models": now}))
    assert settings.parse_yaml(saved) == {"train": {"models": now, "recipe": None, "seeds": 1, "head": "orders"}}
