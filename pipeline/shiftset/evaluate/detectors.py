"""The OOD detectors.

Each takes a `Reference` and returns a function from a model's outputs to a score for each photo, or None where it is
not defined for that model. A higher score means more OOD. Below, z is a photo's features (D,), f its logits (K,) and
p their softmax.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logsumexp
from sklearn.covariance import ledoit_wolf
from sklearn.metrics import euclidean_distances

from shiftset.io.arrays import group_means, unit
from shiftset.models.linear import apply_head, log_loss
from shiftset.models.stored import Reference
from shiftset.schema.features import Arrays

Scorer = Callable[[Arrays], np.ndarray]
Detector = Callable[[Reference], Scorer | None]

GEN_GAMMA, SCALE_PERCENTILE = 0.1, 0.85  # their papers' defaults
KNN_MOST_PHOTOS, KNN_PHOTOS_PER_NEIGHBOUR = 3000, 100  # a bound on the cost, and k as 1% of the photos
KNN_FEWEST = 3  # neighbours; the very nearest often shares only its background with the photo
TEMPERATURES = (0.1, 100)  # the range that is searched; a flawless val.csv would otherwise drive T to 0


def softmax(reference: Reference) -> Scorer:
    """1 − max p, summed from the other classes so that confident photos do not all round to 0."""
    return lambda outputs: _one_minus_largest_probability(outputs["logits"])


def temperature(reference: Reference) -> Scorer:
    """The same for f / T, with the T of least log loss on val.csv."""
    best = fit_temperature(reference)
    return lambda outputs: _one_minus_largest_probability(outputs["logits"] / best)


def max_logit(reference: Reference) -> Scorer:
    """−max f."""
    return _on("logits", _library().MaxLogit.score)


def energy(reference: Reference) -> Scorer:
    """−log Σ exp f."""
    return _on("logits", _library().EnergyBased.score)


def gen(reference: Reference) -> Scorer:
    """The mean of (p (1 − p))^0.1. pytorch-ood clamps p at 1e-7, which ties confident photos; this does not."""

    def score(outputs: Arrays) -> np.ndarray:
        log_p = np.sort(log_softmax(outputs["logits"], axis=1), axis=1)
        others = log_p[:, :-1]  # each p is at most ½, so only the largest p can round 1 − p away
        log_rest = np.column_stack([np.log1p(-np.exp(others)), logsumexp(others, axis=1)])
        return np.exp(GEN_GAMMA * (log_p + log_rest)).mean(axis=1)

    return score


def mahalanobis(reference: Reference) -> Scorer:
    """The least (z − μ)ᵀ Σ⁻¹ (z − μ) over the classes. Σ is shared, with Ledoit-Wolf shrinkage for small sets."""
    distance = _distance(*_class_gaussians(reference.train["features"], reference.train["classes"]))
    return lambda outputs: distance(outputs["features"])


def mahalanobis_pp(reference: Reference) -> Scorer:
    """Mahalanobis++: the same on z / ‖z‖."""
    distance = _distance(*_class_gaussians(unit(reference.train["features"]), reference.train["classes"]))
    return lambda outputs: distance(unit(outputs["features"]))


def relative_mahalanobis(reference: Reference) -> Scorer:
    """The Mahalanobis distance, less that to a single Gaussian over all of train.csv.

    That Gaussian's covariance is Σ plus the spread of the class means. Shrinking the two separately would leave a
    difference that outweighs the signal on a small set, and can reverse the score.
    """
    means, covariance = _class_gaussians(reference.train["features"], classes := reference.train["classes"])
    centre = means[classes].mean(axis=0, keepdims=True)
    between = np.cov(means, rowvar=False, aweights=np.bincount(classes), bias=True)
    near = _distance(means, covariance)
    background = _distance(centre, covariance + between)
    return lambda outputs: near(outputs["features"]) - background(outputs["features"])


def knn(reference: Reference) -> Scorer:
    """The distance from z / ‖z‖ to its k-th nearest training photo, where k is 1% of them and at least 3.

    Past 3,000 training photos an even sample stands for them, which keeps the cost in step with the test sets.
    """
    count = len(reference.train["classes"])
    rows = np.linspace(0, count - 1, min(count, KNN_MOST_PHOTOS)).round().astype(int)
    sample = Reference({name: values[rows] for name, values in reference.train.items()}, {}, {})
    neighbours = min(max(KNN_FEWEST, len(rows) // KNN_PHOTOS_PER_NEIGHBOUR), len(rows))
    return _on("features", _fitted(_library().KNN(None, k=neighbours), sample).predict_features)


def vim(reference: Reference) -> Scorer | None:
    """Energy plus the scaled length of z outside the d main directions. d is half of D, or of the photos if fewer."""
    if "weight" not in reference.head:
        return None
    head = _head(reference)
    kept = min(reference.train["features"].shape) // 2
    return _on("features", _fitted(_library().ViM(None, kept, head.weight, head.bias), reference).predict_features)


def scale(reference: Reference) -> Scorer | None:
    """Energy after multiplying z by exp(Σ z / Σ of its top 15%). It is defined for non-negative features only."""
    if "weight" not in reference.head or reference.train["features"].min() < 0:
        return None
    head = _head(reference).double()
    detector = _library().SCALE(None, lambda maps: head(maps.flatten(1)), percentile=SCALE_PERCENTILE)
    return _on("features", lambda features: detector.predict_feature_maps(features[:, :, None, None] + 1e-30))


def fdbd(reference: Reference) -> Scorer | None:
    """Minus the mean distance from z to the decision boundaries, over its distance from the training mean.

    pytorch-ood's builds an array of K × K × D, which is 2 GB for 1,000 outputs.
    """
    if "weight" not in reference.head:
        return None
    head = _double(reference.head)
    centre = reference.train["features"].mean(axis=0)
    apart = euclidean_distances(head["weight"])  # (K, K)
    apart[apart == 0] = np.inf  # an output has no boundary with itself

    def score(outputs: Arrays) -> np.ndarray:
        logits = apply_head(head, outputs["features"])["logits"]
        to_boundaries = (logits.max(axis=1, keepdims=True) - logits) / apart[logits.argmax(axis=1)]
        to_centre = np.linalg.norm(outputs["features"] - centre, axis=1)
        return -to_boundaries.sum(axis=1) / (len(apart) - 1) / np.maximum(to_centre, 1e-8)

    return score


def mcm(reference: Reference) -> Scorer | None:
    """−max softmax of the cosines with a prompt for each seen kind. Zero-shot, so for encoders that read text."""
    if "text" not in reference.head:
        return None
    return _on("features", _library().MCM(None, torch.tensor(reference.head["text"])).predict_features)


def reconstruction(reference: Reference) -> Scorer:
    """The VAE's mean squared error. The paper's Table 1 has the sign reversed."""
    return lambda outputs: outputs["error"]


def ood_score(reference: Reference) -> Scorer:
    """The score that an outside model's own detector gave."""
    return lambda outputs: outputs["ood_score"]


# name: (the detector, the output that a model must have)
DETECTORS: dict[str, tuple[Detector, str]] = {
    "softmax": (softmax, "logits"),
    "temperature": (temperature, "logits"),
    "max_logit": (max_logit, "logits"),
    "energy": (energy, "logits"),
    "gen": (gen, "logits"),
    "mahalanobis": (mahalanobis, "features"),
    "mahalanobis_pp": (mahalanobis_pp, "features"),
    "relative_mahalanobis": (relative_mahalanobis, "features"),
    "knn": (knn, "features"),
    "vim": (vim, "features"),
    "scale": (scale, "features"),
    "fdbd": (fdbd, "features"),
    "mcm": (mcm, "features"),
    "reconstruction": (reconstruction, "error"),
    "ood_score": (ood_score, "ood_score"),
}
JITTER = 1e-10  # of the mean variance; it lets a covariance that needs no shrinkage be singular
BLOCK = 8192  # photos scored at a time


def fit_detector(name: str, reference: Reference) -> Scorer | None:
    """The detector, fitted and scoring in float64, or None if this model does not support it."""
    detector, needs = DETECTORS[name]
    if needs not in reference.train:
        return None
    scorer = detector(Reference(_double(reference.train), _double(reference.val), reference.head))
    if scorer is None:
        return None

    def score(outputs: Arrays) -> np.ndarray:
        """NaN for a photo that the model was not run on."""
        values = outputs[needs]
        scores = np.full(len(outputs[needs]), np.nan)
        present = np.flatnonzero(~np.isnan(values.reshape(len(values), -1)[:, 0]))
        for start in range(0, len(present), BLOCK):
            rows = present[start : start + BLOCK]
            scores[rows] = scorer(_double({needs: values[rows]}))
        return scores

    return score


def run_detectors(reference: Reference, outputs: Arrays) -> Arrays:
    """The scores of every detector that is defined for the model."""
    return {name: scorer(outputs) for name in DETECTORS if (scorer := fit_detector(name, reference))}


def fit_temperature(reference: Reference) -> float:
    known = reference.val["classes"] >= 0
    logits = reference.val["logits"][known].astype(np.float64)
    classes = reference.val["classes"][known]
    bounds = np.log(TEMPERATURES)
    best = minimize_scalar(lambda log_t: log_loss(logits / np.exp(log_t), classes), bounds=bounds, method="bounded")
    return float(np.exp(best.x))


def _one_minus_largest_probability(logits: np.ndarray) -> np.ndarray:
    return np.exp(np.sort(log_softmax(logits, axis=1), axis=1)[:, :-1]).sum(axis=1)


def _class_gaussians(features: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    means = group_means(features, classes, classes.max() + 1)
    return means, ledoit_wolf(features - means[classes], assume_centered=True)[0]


def _distance(means: np.ndarray, covariance: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Gives each point's least squared Mahalanobis distance to `means`, by whitening with Cholesky's factor."""
    jitter = max(JITTER * np.trace(covariance) / len(covariance), 1e-30)
    factor = cholesky(covariance + jitter * np.eye(len(covariance)), lower=True, check_finite=False)

    def whiten(points: np.ndarray) -> np.ndarray:
        return solve_triangular(factor, points.T, lower=True, check_finite=False).T

    centres = whiten(means)

    def distance(points: np.ndarray) -> np.ndarray:
        white = whiten(points)
        return np.einsum("ij,ij->i", white, white) + ((centres**2).sum(axis=1) - 2 * white @ centres.T).min(axis=1)

    return distance


def _library() -> Any:
    """It takes over a second to import, and the usual guard needs none of it."""
    from pytorch_ood import detector

    return detector


def _on(output: str, function: Callable[[torch.Tensor], torch.Tensor]) -> Scorer:
    return lambda outputs: function(torch.from_numpy(outputs[output])).detach().double().numpy()


def _fitted(detector: Any, reference: Reference) -> Any:
    return detector.fit_features(
        torch.from_numpy(reference.train["features"]), torch.tensor(reference.train["classes"])
    )


def _head(reference: Reference) -> torch.nn.Linear:
    head = torch.nn.Linear(*reference.head["weight"].shape[::-1]).requires_grad_(False)
    head.load_state_dict({name: torch.tensor(reference.head[name]) for name in ("weight", "bias")})
    return head


def _double(arrays: Arrays) -> Arrays:
    return {name: values.astype(np.float64) if values.dtype.kind == "f" else values for name, values in arrays.items()}
