"""The methods that change a plainly trained model: DFR, zero-shot and its blend, and batch-norm adaptation."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from helpers import filtered, read, stages
from shiftset import ShiftsetError
from shiftset.encoders.embedder import Embedder
from shiftset.encoders.spec import Spec
from shiftset.models import fit, reweighting
from shiftset.models.batch_norm import adapt_batch_norm
from shiftset.models.contract import Examples
from shiftset.models.linear import apply_head
from shiftset.models.neural import FineTuned
from shiftset.models.prompts import class_prompts
from shiftset.models.reweighting import group_shares, reweight
from shiftset.models.stored import Reference, load_arrays
from shiftset.models.zero_shot import CLASS_TEXT, baseline_names, blend, zero_shot_probabilities
from shiftset.params import Train
from shiftset.project import settings

pytest_plugins = ["small"]


def sample(random, count, agreeing, noise_features=0):
    """Feature 0 is honest and noisy, and feature 1 is the background."""
    labels = np.arange(count) % 2
    side = np.where(random.random(count) < agreeing, labels, 1 - labels)
    features = 2 * np.column_stack([labels, side]) - 1 + random.normal(size=(count, 2)) * [0.8, 0.1]
    features = np.hstack([features, random.normal(size=(count, noise_features))])
    return features, Examples(None, labels, labels, side, 2 * labels + side)


def reweighted(train, val, weight=0.0, relatives=None):
    relatives = np.arange(len(val[0])) if relatives is None else relatives
    return reweight(train[1], val[1], np.vstack([train[0], val[0]]), relatives, [weight])


def right(logits, examples):
    return logits.argmax(axis=1) == examples.labels


@pytest.mark.parametrize("val_share", [0.5, 0.95])
def test_dfr_closes_the_gap_and_lifts_the_worst_group_even_on_a_skewed_val(val_share):
    random = np.random.default_rng(0)
    train, val, (features, tested) = (
        sample(random, 600, 0.95),
        sample(random, 400, val_share),
        sample(random, 4000, 0.5),
    )
    plain = LogisticRegression().fit(train[0], train[1].labels).predict(features) == tested.labels
    mended = right(apply_head(reweighted(train, val).head, features)["logits"], tested)
    before, after = (pd.Series(each).groupby(tested.groups).mean() for each in (plain, mended))
    assert before[[0, 3]].mean() - before[[1, 2]].mean() > 0.3
    assert abs(after[[0, 3]].mean() - after[[1, 2]].mean()) < 0.1
    assert after.min() > 0.8


def test_dfrs_layer_is_scikit_learns_on_the_features_as_they_come(monkeypatch):
    monkeypatch.setattr(reweighting, "STRENGTHS", [1e6])
    random = np.random.default_rng(0)
    train, val = ((5 * features + 3, own) for features, own in (sample(random, 300, 0.9), sample(random, 200, 0.5)))
    features, groups = np.vstack([train[0], val[0]]), np.concatenate([train[1].groups, val[1].groups])
    peer = LogisticRegression(C=1e6, tol=1e-8).fit(features, groups // 2, 1 / np.bincount(groups)[groups])
    found = softmax(apply_head(reweighted(train, val).head, features)["logits"], axis=1)
    np.testing.assert_allclose(found, peer.predict_proba(features), atol=0.01)


def test_dfrs_shares_by_hand():
    groups = np.array([0] * 9 + [1] * 3)  # 7 and 2 photos in train.csv and val.csv, and then 1 and 2
    in_val = np.array([False] * 7 + [True] * 2 + [False] + [True] * 2)
    for weight, expected in ((0, [1 / 2, 1 / 2]), (0.5, [1 / 3, 2 / 3])):  # √(3/8) against √(3/2)
        assert np.bincount(groups, group_shares(0 * groups, groups, in_val, weight)) == pytest.approx(expected)


def test_dfrs_answers_on_val_do_not_flatter_a_layer_that_learnt_it_by_heart(monkeypatch):
    """The features are noise, and each photo of val.csv has a twin among its relatives."""
    monkeypatch.setattr(reweighting, "STRENGTHS", [100.0])
    random = np.random.default_rng(0)
    (train, of_train), (val, of_val) = sample(random, 40, 0.5, 400), sample(random, 200, 0.5, 400)
    val[100:] = val[:100]
    found = reweighted((train[:, 2:], of_train), (val[:, 2:], of_val), relatives=np.arange(200) % 100)
    assert right(apply_head(found.head, val[:, 2:])["logits"], of_val).mean() > 0.95
    assert right(found.held_out_logits, of_val).mean() < 0.65


def test_zero_shot_is_a_softmax_over_the_classes_however_many_kinds_each_has():
    random = np.random.default_rng(0)
    texts, photos = (random.normal(size=(count, 8)).astype(np.float32) / 20 for count in (3, 50))
    by_class = softmax(100 * photos @ texts.T, axis=1)
    found = zero_shot_probabilities({CLASS_TEXT: texts[[0, 0, 0, 1, 2, 2]]}, photos, [1, 1, 1, 0, 0, 0])
    np.testing.assert_allclose(found[:, 1], by_class[:, 0], atol=1e-5)


def test_an_outputs_prompts_name_its_classes_and_no_kind():
    prompts = class_prompts(pd.Series(["Aves", "Mammalia", "Amphibia", "Aves"]), np.array([1, 0, 0, 1]))
    assert prompts == [["a photo of amphibians", "a photo of mammals"], ["a photo of birds"]]


@pytest.mark.parametrize(("names_help", "expected"), [(True, 0.5), (False, 0.1)])
def test_the_blend_takes_as_much_zero_shot_as_val_can_bear(names_help, expected):
    """The probe knows the seen kind's feature. Useless names pull eight times as hard the wrong way."""
    truth = np.arange(40) % 2
    val = np.outer(2 * truth - 1, [1.0, 0])
    probe = {"weight": np.array([[-1.0, 0], [1, 0]]), "bias": np.zeros(2)}
    zero_shot = {"weight": np.outer([-1, 1], [1.0, 1] if names_help else [-8.0, 0]), "bias": np.zeros(2)}
    head, weight = blend(probe, zero_shot, [0, 0.1, 0.2, 0.5], val, truth, [0, 1])
    assert weight == expected
    np.testing.assert_allclose(head["weight"], (1 - weight) * probe["weight"] + weight * zero_shot["weight"])


def test_a_listed_zero_shot_model_takes_the_baselines_place():
    def names(**sections):
        train = Train.model_validate(sections | {"models": ["clip", *sections]})
        return baseline_names({name: train.sections[name] for name in train.models})

    assert names() == names(mixed={"kind": "probe", "method": "blend"}) == {"clip": "clip_zero_shot"}
    assert names(mine={"kind": "probe", "method": "Zero-shot"}) == {}
    assert "clip" not in names(Clip_Zero_Shot={"kind": "vae"})


@pytest.mark.parametrize("weight", [0, 0.5, 1])
def test_batch_norm_moves_the_statistics_by_hand_and_no_weight(weight):
    torch.manual_seed(0)
    layer, target = torch.nn.BatchNorm1d(3).eval(), 5 + 2 * torch.randn(48, 3)
    adapt_batch_norm(layer, target, weight, batch_size=64)
    share = weight * 48 / (48 + 16)
    torch.testing.assert_close(layer.running_mean, share * target.mean(dim=0))
    torch.testing.assert_close(layer.running_var, 1 - share + share * target.var(dim=0))
    assert (layer.training, layer.weight.tolist()) == (False, [1, 1, 1])


def test_each_filters_new_photos_as_it_was_scored_and_networks_train_once(small, monkeypatch):
    monkeypatch.setattr(
        FineTuned, "build", lambda self, outputs, pretrained, real=FineTuned.build: real(self, outputs, False)
    )
    network = {"kind": "classifier", "backbone": "test_resnet", "size": 32, "epochs": 1}
    sections = {"net": network} | {f"net_{method}": network | {"method": method} for method in ("dfr", "batch_norm")}
    sections |= {f"clip_{method}": {"kind": "probe", "method": method} for method in ("dfr", "zero_shot", "blend")}
    changes = {f"train.{name}": section for name, section in sections.items()} | {"train.models": list(sections)}
    stages(small, "train@net", changes=changes)
    monkeypatch.setattr(fit, "run_epoch", lambda *_: pytest.fail("the plain network was trained again"))

    for name in list(sections)[1:]:
        stages(small, f"train@{name}", changes=changes)
        listed = pd.read_parquet(small.outputs / name / "photos.parquet")
        logits = load_arrays(small.outputs / name, "outputs", 0)["logits"]
        scored = listed.assign(score=-logits.max(axis=1)).query("manifest == 'id_test'")
        site = scored["path"].iloc[0].rpartition("/")[0]
        rows, _ = filtered(small.source_root() / site, small.models / name, "max_logit", keep=0.9)
        both = scored.merge(rows.assign(path=site + "/" + rows["path"]), on="path")
        assert len(both)
        np.testing.assert_allclose(both["ood_score"], both["score"], atol=0.1, rtol=0.02)
        assert ("weight" in Reference.load(small.models / name, 0).head) == (not name.endswith("dfr"))


def test_a_default_run_has_zero_shot_as_a_baseline_that_no_filter_can_choose(finished):
    val, listed = read(finished.manifests / "val.csv"), pd.read_parquet(finished.outputs / "clip/photos.parquet")
    classes = sorted(set(val["thing"]))
    judge = Embedder.as_recorded(Spec.read(finished.encoder), settings.load(finished.params).embed)
    features = load_arrays(finished.outputs / "clip", "outputs", 0)["features"]
    nearest = (features @ judge.text([f"a photo of a {name}" for name in classes]).T).argmax(axis=1)
    tested = val.merge(listed.assign(answer=np.array(classes)[nearest]), on="path")
    by_hand = (tested["answer"] == tested["thing"]).groupby(tested["thing"]).mean().mean()

    row = read(finished.classification).set_index("name").loc["clip_zero_shot/val"]
    assert (row["method"], float(row["balanced_accuracy"])) == ("zero_shot", pytest.approx(by_hand))
    assert set(read(finished.methods)["model"]) == {"clip", "clip_zero_shot"}
    assert set(read(finished.detection)["model"]) == {path.name for path in finished.models.iterdir()} == {"clip"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train.resnet.method": "blend"}, "needs a probe on an encoder that reads text"),
        ({"train.clip.method": "batch-norm"}, "a probe's are frozen"),
        ({"train.clip.method": "blend", "train.clip.method_weights": 50}, "go from 0 to 1"),
        ({"train.resnet.method": "batch_norm", "train.resnet.method_weights": [0.5, 1]}, "Give just one"),
    ],
)
def test_settings_that_cannot_work_are_refused(finished, changes, message):
    with pytest.raises(ShiftsetError, match=message):
        settings.load(finished.params, changes)
