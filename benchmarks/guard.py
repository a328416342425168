"""For docs/reference/measurements.md: the guard beside each model's own confidence and pytorch-ood's detectors.

    python benchmarks/guard.py STANDIN_TREE REAL_TREE [latency]

Each model is a head on a frozen network, trained on stand-in photos of three classes. The stream is the iNaturalist
photos of those classes, and the foreign photos are those that are no chordates.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from pytorch_ood import detector as peer
from sklearn.linear_model import LogisticRegression

from shiftset import Guard
from shiftset.evaluate.support import trade_off
from shiftset.params.models import Encoder
from shiftset.schema.taxonomy import RANKS
from standin import embed_files, table

CLASSES = ["Amphibia", "Aves", "Mammalia"]
MODELS = {"ResNet18": (Encoder(name="resnet18.a1_in1k"), 1000), "CLIP": (None, 100)}  # and the head's C
EACH = 200  # training photos of a class
KEPT = (0.95, 0.9, 0.8, 0.6)


def photos_in(tree: Path) -> pd.DataFrame:
    files = sorted(tree.absolute().glob("*/*"))
    return pd.DataFrame([file.parent.name.split("_")[1:8] for file in files], columns=RANKS).assign(path=files)


def peer_scores(head: torch.nn.Linear, train: torch.Tensor, labels: torch.Tensor, new: torch.Tensor) -> dict:
    logits = head(new)
    scores = {"own confidence": peer.MaxSoftmax.score(logits), "energy": peer.EnergyBased.score(logits)}
    scores |= {"max logit": peer.MaxLogit.score(logits), "entropy": peer.Entropy.score(logits)}
    on_features = {
        "Mahalanobis": peer.Mahalanobis(None),
        "RMD": peer.RMD(None),
        "kNN": peer.KNN(None),
        "ViM": peer.ViM(None, train.shape[1] // 2, head.weight, head.bias),
        "SHE": peer.SHE(None, head),
    }
    for name, detector in on_features.items():
        scores[name] = detector.fit_features(train, labels).predict_features(new)
    return {name: values.detach().double().numpy() for name, values in scores.items()}


def at(curve: pd.DataFrame, share: float) -> pd.Series:
    return curve[curve["kept"] >= share].iloc[0][["mistakes", "foreign"]]


def compare(guard: Guard, train: pd.DataFrame, stream: pd.DataFrame, tree: Path) -> None:
    labels, truth = (pd.Index(CLASSES).get_indexer(rows["class"]) for rows in (train, stream))
    counted = ((truth >= 0) | (stream["phylum"] != "Chordata")).to_numpy()
    for name, (encoder, c) in MODELS.items():
        known, new = (embed_files(rows["path"].tolist(), encoder)["embedding"] for rows in (train, stream))
        fitted = LogisticRegression(C=c, max_iter=2000).fit(known, labels)
        head = torch.nn.Linear(known.shape[1], 3).requires_grad_(False)
        head.load_state_dict({"weight": torch.tensor(fitted.coef_), "bias": torch.tensor(fitted.intercept_)})
        said = fitted.predict(new)
        guarded = guard(tree, [CLASSES[each] for each in said])
        scores = {"guard": guarded["ood_score"].to_numpy()}
        scores |= peer_scores(head, torch.tensor(known), torch.tensor(labels), torch.tensor(new))
        wrong = said != truth
        curves = {way: trade_off(own[counted], truth[counted] >= 0, wrong[counted]) for way, own in scores.items()}
        rows = [{"score": way, "kept": 0.8, **at(curve, 0.8)} for way, curve in curves.items()]
        rows += [{"score": way, "kept": k, **at(curves[way], k)} for way in ("guard", "own confidence") for k in KEPT]
        table(f"{name}, which gets {wrong[truth >= 0].mean():.1%} wrong", rows)
        accepted = (guarded["decision"] == "accept").to_numpy()
        parts = {"right": ~wrong, "wrong": wrong & (truth >= 0), "foreign": counted & (truth < 0)}
        parts["other chordates"] = ~counted
        table("Accepted at the default threshold", [{part: accepted[chosen].mean() for part, chosen in parts.items()}])


def latency(guard: Guard, stream: pd.DataFrame) -> None:
    seconds = []
    for file in stream["path"][:110]:
        image = Image.open(file)
        started = time.perf_counter()
        guard(image, "Aves")
        seconds.append(time.perf_counter() - started)
    print(
        f"One photo: median {1000 * np.median(seconds[10:]):.0f} ms, 95% {1000 * np.quantile(seconds[10:], 0.95):.0f}"
    )


if __name__ == "__main__":
    train = photos_in(Path(sys.argv[1])).query("`class` in @CLASSES").groupby("class").sample(EACH, random_state=1)
    stream = photos_in(Path(sys.argv[2]))
    guard = Guard.fit(train[["path", "class"]].astype("str"))
    if sys.argv[3:]:
        latency(guard, stream)
    else:
        compare(guard, train, stream, Path(sys.argv[2]))
