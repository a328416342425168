import tracemalloc

import numpy as np
import pytest
import torch
from pytorch_ood import detector as library
from scipy.special import softmax
from scipy.stats import spearmanr
from sklearn.covariance import LedoitWolf
from sklearn.metrics import roc_auc_score

from shiftset.evaluate.detectors import DETECTORS, fit_detector, fit_temperature
from shiftset.models.linear import apply_head, by_label
from shiftset.models.stored import Reference

ON_CLASSIFIERS = [name for name, (_, needs) in DETECTORS.items() if needs in ("logits", "features")]


def world(count, width):
    """A model of four classes, each lighting its own features, and strangers that light others."""
    random, patterns = np.random.default_rng(0), np.kron(np.eye(8), np.ones(width // 8))
    head = {
        "weight": (patterns[:4] * 8 / width).astype(np.float32),
        "bias": np.zeros(4, np.float32),
        "text": patterns[:4],
    }

    def outputs(count, first=0):
        classes = np.arange(count) % 4
        features = np.abs(
            3 * patterns[first + classes] + random.normal(size=(count, width)) * random.uniform(0.2, 0.6, width).mean()
        )
        return {
            "features": features.astype(np.float32),
            "logits": features @ head["weight"].T,
            "classes": classes,
        }

    return Reference(outputs(count), outputs(40), head), outputs(100), outputs(100, first=4)


@pytest.mark.parametrize("count", [40, 600], ids=["fewer photos than features", "more"])
@pytest.mark.parametrize("name", ON_CLASSIFIERS)
def test_higher_means_ood_and_test_photos_do_not_affect_each_other(name, count):
    reference, inside, outside = world(count, 64)
    scorer = fit_detector(name, reference)
    scores = scorer({key: np.concatenate([inside[key], outside[key]]) for key in inside})
    assert scores.dtype == np.float64
    assert roc_auc_score(np.arange(200) >= 100, scores) > 0.95
    alone = fit_detector(name, reference)({key: values[:1] for key, values in outside.items()})
    assert alone[0] == pytest.approx(scores[100], rel=1e-4)


def test_an_outside_models_own_score_is_taken_as_it_is():
    """The VAE's detector is tested on a trained VAE, in test_train.py."""
    scorer = fit_detector("ood_score", Reference({"ood_score": np.zeros(3)}, {}, {}))
    np.testing.assert_array_equal(scorer({"ood_score": np.array([2.5, np.nan, -1])}), [2.5, np.nan, -1])


def test_logit_detectors_against_pytorch_ood():
    reference, inside, _ = world(40, 64)
    logits = torch.tensor(inside["logits"])
    np.testing.assert_allclose(fit_detector("softmax", reference)(inside), 1 + library.MaxSoftmax.score(logits).numpy())
    np.testing.assert_allclose(fit_detector("gen", reference)(inside), library.GEN.score(logits))


def many_outputs(outputs, photos, width):
    random = np.random.default_rng(0)
    head = {"weight": random.normal(size=(outputs, width)), "bias": random.normal(size=outputs)}
    head = {name: values.astype(np.float32) for name, values in head.items()}
    head["text"] = head["weight"].astype(np.float64)
    train = apply_head(head, random.random((photos, width), np.float32)) | {"classes": np.arange(photos) % outputs}
    return Reference(train, train, head)


def test_fdbd_against_pytorch_ood():
    reference = many_outputs(7, 50, 16)
    head = torch.nn.Linear(16, 7)
    head.load_state_dict({name: torch.tensor(reference.head[name]) for name in ("weight", "bias")})
    features = torch.tensor(reference.train["features"])
    expected = library.fDBD(None, head).fit_features(features).predict_features(features)
    np.testing.assert_allclose(fit_detector("fdbd", reference)(reference.train), expected, rtol=1e-4)


@pytest.mark.parametrize("name", ON_CLASSIFIERS)
def test_memory_grows_with_the_outputs_and_not_with_their_square(name):
    """NumPy's arrays are traced, and torch's are profiled."""
    reference = many_outputs(200, 400, 64)
    tracemalloc.start()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        fit_detector(name, reference)(reference.train)
        in_numpy = tracemalloc.get_traced_memory()[1] - before
        tracemalloc.stop()
    in_torch = max((event.cpu_memory_usage for event in profile.events()), default=0)
    assert max(in_numpy, in_torch) < 24 * reference.train["logits"].nbytes


@pytest.mark.parametrize("name", ["softmax", "gen"])
def test_confident_photos_do_not_tie(name):
    scores = fit_detector(name, world(40, 64)[0])({"logits": np.array([[50.0, 0], [60, 0], [70, 0]])})
    assert scores[0] > scores[1] > scores[2] > 0


def test_mahalanobis_against_scikit_learn():
    reference, inside, _ = world(40, 64)
    for name, prepare in {
        "mahalanobis": np.array,
        "mahalanobis_pp": lambda z: z / np.linalg.norm(z, axis=1)[:, None],
    }.items():
        train, test = (prepare(part["features"].astype(float)) for part in (reference.train, inside))
        means = np.stack([train[number::4].mean(axis=0) for number in range(4)])
        model = LedoitWolf(assume_centered=True).fit(train - means[reference.train["classes"]])
        expected = np.min([model.mahalanobis(test - mean) for mean in means], axis=0)
        np.testing.assert_allclose(fit_detector(name, reference)(inside), expected, rtol=1e-8)


def test_relative_mahalanobis_is_pytorch_oods_when_photos_are_many():
    reference, inside, outside = world(8000, 16)
    test = {"features": np.concatenate([inside["features"], outside["features"]])}
    theirs = library.RMD(None).fit_features(*(torch.tensor(reference.train[key]) for key in ("features", "classes")))
    expected = theirs.predict_features(torch.tensor(test["features"]))
    assert spearmanr(fit_detector("relative_mahalanobis", reference)(test), expected).statistic > 0.99


def test_a_planted_temperature_is_found_on_val():
    random = np.random.default_rng(0)
    logits = random.normal(size=(20_000, 3)) * 2
    classes = (softmax(logits, axis=1).cumsum(axis=1) < random.random((20_000, 1))).sum(axis=1)
    assert fit_temperature(Reference({}, {"logits": 2.5 * logits, "classes": classes}, {})) == pytest.approx(
        2.5, rel=0.03
    )


def test_the_binary_answer_sums_its_orders():
    outputs = by_label({"logits": np.log([[0.1, 0.2, 0.3, 0.4]])}, [0, 1, 0, 1], 2)
    assert outputs["probabilities"][0] == pytest.approx([0.4, 0.6])


def test_detectors_that_a_model_does_not_support():
    reference = world(40, 64)[0]
    signed = Reference({"features": reference.train["features"] - 1, "classes": reference.train["classes"]}, {}, {})
    assert [fit_detector(name, signed) for name in ("scale", "mcm", "softmax", "reconstruction", "vim")] == [None] * 5
