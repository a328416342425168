"""A linear probe on the stored CLIP embeddings, and the phrases for zero-shot detection."""

import numpy as np
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from shiftset.core.features import Arrays

# CLIP knows everyday words far better than Latin ones. Other taxa are named as the source spells them.
EVERYDAY = {
    "Aves": "bird",
    "Mammalia": "mammal",
    "Amphibia": "amphibian",
    "Reptilia": "reptile",
    "Actinopterygii": "fish",
    "Insecta": "insect",
    "Passeriformes": "songbird",
    "Anseriformes": "duck or goose",
    "Charadriiformes": "shorebird or gull",
    "Accipitriformes": "hawk or eagle",
    "Pelecaniformes": "heron or ibis",
    "Galliformes": "pheasant or fowl",
    "Piciformes": "woodpecker",
    "Strigiformes": "owl",
    "Anura": "frog or toad",
    "Caudata": "salamander",
    "Artiodactyla": "deer, antelope or cow",
    "Carnivora": "cat, dog, bear or seal",
    "Diprotodontia": "kangaroo or koala",
    "Lagomorpha": "rabbit",
    "Primates": "monkey",
    "Rodentia": "squirrel or mouse",
    "Squamata": "lizard or snake",
    "Testudines": "turtle",
    "Lepidoptera": "butterfly or moth",
    "Coleoptera": "beetle",
    "Odonata": "dragonfly",
}
THINGS = (
    *("vehicle", "aeroplane", "boat", "building", "tool", "machine", "piece of furniture", "musical instrument"),
    *("household object", "meal", "person", "plant", "mushroom", "landscape", "texture", "sign"),
)


def describe(*taxa: str) -> str:
    """A prompt for a taxon, or for a kind and the class that it is of."""
    return "a photo of a " + ", a type of ".join(EVERYDAY.get(taxon, taxon) for taxon in taxa)


def fit_probe(
    train: np.ndarray, classes: np.ndarray, val: np.ndarray, val_classes: np.ndarray, strengths: list[float]
) -> tuple[Arrays, list[float]]:
    """The logistic regression of least loss on `val`, as `weight` and `bias`, and each strength's loss."""
    heads, losses = [], []
    for strength in strengths:
        with threadpool_limits(1):
            model = LogisticRegression(C=strength, max_iter=1000).fit(train.astype(np.float64), classes)
        weight, bias = model.coef_, model.intercept_
        if len(weight) == 1:
            weight, bias = np.vstack([-weight, weight]) / 2, np.hstack([-bias, bias]) / 2
        heads.append({"weight": weight.astype(np.float32), "bias": bias.astype(np.float32)})
        logits = probe_outputs(heads[-1], val)["logits"]
        losses.append(float(-log_softmax(logits, axis=1)[np.arange(len(val)), val_classes].mean()))
    return heads[int(np.argmin(losses))], losses


def probe_outputs(head: Arrays, embeddings: np.ndarray) -> Arrays:
    return {"features": embeddings, "logits": embeddings @ head["weight"].T + head["bias"]}
