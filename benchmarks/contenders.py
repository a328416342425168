"""Each side of each race. speed.py runs one function per process, in a folder that holds the race's input."""

import json
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from shiftset.core.machine import cores

DRAWS = 1000


def clock(work, **facts):
    start = time.perf_counter()
    result = work()
    return {"seconds": time.perf_counter() - start, **facts}, result


def peer_embed(device, precision):
    import open_clip
    import torch
    from torchvision.datasets import ImageFolder

    from shiftset.embed.hardware import pick_dtype

    model, transform = open_clip.create_model_from_pretrained("ViT-B-32-quickgelu", "openai", device=device)
    gpu, dtype = device != "cpu", pick_dtype(torch.device(device), precision)
    options = {"batch_size": 256 if gpu else 32, "num_workers": cores() if gpu else 1, "pin_memory": gpu}
    loader = torch.utils.data.DataLoader(ImageFolder("photos", transform), **options)
    with torch.inference_mode(), torch.autocast(device, dtype, enabled=dtype != torch.float32):
        model.eval().encode_image(torch.zeros(options["batch_size"], 3, 224, 224, device=device))
        facts, parts = clock(
            lambda: [model.encode_image(x.to(device), normalize=True).float().cpu() for x, _ in loader]
        )
    np.save(f"peer-{precision}.npy", torch.cat(parts).numpy())
    return facts


def our_embed(device, precision):
    from shiftset.core.files import hash_files
    from shiftset.core.params import Embed
    from shiftset.embed.service import Embedder

    files = sorted(map(str, Path("photos").absolute().glob("*/*")))
    hashes = hash_files(files)
    with tempfile.TemporaryDirectory() as cache:
        embedder = Embedder(Embed(device=device, precision=precision, cache=cache))
        warm = str(Path("warm.jpg").absolute())
        start, _ = clock(lambda: (embedder.scenes(), embedder.photos({hash_files([warm])[0]: warm}, lambda *_: None)))
        facts, (arrays, _) = clock(lambda: embedder.collect(dict(zip(hashes, files)), hashes), start=start["seconds"])
    np.save("ours.npy", arrays["embedding"])
    return facts


def ceiling(precision):
    """The fastest that this CPU multiplies matrices of the model's shapes, in GFLOP/s."""
    import torch

    from shiftset.embed.hardware import pick_dtype
    from shiftset.embed.tower import Linear

    dtype, rates = pick_dtype(torch.device("cpu"), precision), []
    for rows, inner, outer in [(400, 768, 2304), (800, 768, 2304), (800, 3072, 768)] * 2:
        x, linear = torch.randn(rows, inner, dtype=dtype), Linear(torch.randn(outer, inner), torch.zeros(outer), dtype)

        def multiply(_, x=x, linear=linear):
            torch.set_num_threads(1)
            for _ in range(100):
                linear(x)

        with ThreadPoolExecutor(cores()) as pool:
            facts, _ = clock(lambda pool=pool: list(pool.map(multiply, range(cores()))))
        rates.append(cores() * 100 * 2 * rows * inner * outer / facts["seconds"] / 1e9)
    return {"seconds": 0, "gflops": max(rates), "dtype": str(dtype)}


def _squares(points, labels):
    return float(sum(points[labels == n].astype(np.float64).var(axis=0).sum() * (labels == n).sum() for n in range(10)))


def peer_cluster():
    from k_means_constrained import KMeansConstrained

    points = np.load("points.npy")
    facts, labels = clock(lambda: KMeansConstrained(10, size_min=2000, random_state=0).fit_predict(points))
    return facts | {"squares": _squares(points, labels)}


def our_cluster(seed):
    from shiftset.cluster.kmeans import constrained_kmeans

    points = np.load("points.npy")
    facts, labels = clock(lambda: constrained_kmeans(points, 10, 2000, int(seed)))
    return facts | {"squares": _squares(points, labels), "smallest": int(np.bincount(labels).min())}


def peer_walk_and_clean():
    """The recipe's steps besides embedding and clustering."""
    import pandas as pd
    from cleanlab.filter import find_label_issues
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    embeddings = np.load("chordates.npy")

    def recipe():
        paths = sorted(
            f"{folder}/{name}" for folder, _, names in os.walk("val") if "_Chordata_" in folder for name in names
        )
        photos = pd.DataFrame({"path": paths, "class": [path.split("_")[3] for path in paths]})
        labels = pd.factorize(photos["class"])[0]
        chances = cross_val_predict(LogisticRegression(C=10), embeddings, labels, cv=5, method="predict_proba")
        photos[~find_label_issues(labels, chances)].to_csv("peer.csv")

    return clock(recipe)[0]


def _best_epoch(epoch, device):
    import torch

    def whole():
        epoch()
        if device == "cuda":
            torch.cuda.synchronize()

    return min((clock(whole)[0] for _ in range(3)), key=lambda facts: facts["seconds"])


def peer_epoch(device, precision):
    import timm
    import torch
    from torchvision import datasets, transforms

    steps = [transforms.Resize(72), transforms.RandomCrop(64), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    photos = datasets.ImageFolder("photos", transforms.Compose(steps))
    loader = torch.utils.data.DataLoader(
        photos, 64, True, num_workers=cores(), persistent_workers=True, pin_memory=device != "cpu"
    )
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=2).to(device)
    optimizer = torch.optim.Adam(model.parameters())

    def epoch():
        for images, labels in loader:
            with torch.autocast(device, torch.bfloat16, enabled=precision == "auto"):
                loss = torch.nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    return _best_epoch(epoch, device)


def our_epoch(device, precision):
    import torch

    from shiftset.models import fit
    from shiftset.models.methods import Method
    from shiftset.models.networks import Classifier
    from shiftset.models.objectives import Batch, Classification
    from shiftset.models.photos import decode_pixels
    from shiftset.models.schedule import Schedule

    files, schedule = sorted(Path("photos").glob("*/*")), Schedule(kind="classifier")
    pixels = torch.tensor(decode_pixels(files, schedule.size)[0]).to(device)
    classes = torch.tensor([int(file.parent.name) for file in files]).to(device)
    batch = Batch(pixels, classes, classes, classes, torch.ones(len(files), device=device) / len(files))
    network = Classifier(schedule.backbone, schedule.size, 2, pretrained=True)
    objective = Classification(network.to(device, memory_format=torch.channels_last), 1.0, Method(0, 0, 2))
    optimizer, tensors = torch.optim.Adam(objective.parameters(), fused=True), fit.Tensors(batch, batch, pixels[:0])
    return _best_epoch(lambda: fit.run_epoch(objective, optimizer, tensors, schedule, 0, precision == "auto"), device)


def _scoring_input():
    import pandas as pd

    from shiftset.scoring.bootstrap import Draws

    photos = np.arange(8500)
    ood = photos >= 500
    scores = np.random.default_rng(0).normal(size=len(ood)) + ood
    return scores, ood, lambda: Draws.make(pd.Series(ood), pd.Series(photos // 10), pd.Series(photos), DRAWS)


def peer_scoring():
    from sklearn import metrics

    scores, ood, make = _scoring_input()

    def loop():
        draws, results = make(), []
        for weights in draws.weights.T:
            rows = np.repeat(np.arange(len(ood)), weights[draws.units].astype(int))
            y, s = ood[rows], scores[rows]
            curves = [metrics.roc_curve(*pair, drop_intermediate=False)[:2] for pair in ((y, s), (~y, -s))]
            precisions = [metrics.average_precision_score(*pair) for pair in ((y, s), (~y, -s))]
            results.append(
                [metrics.auc(*curves[0]), *precisions, *(fpr[np.argmax(tpr >= 0.95)] for fpr, tpr in curves)]
            )
        return results

    facts, results = clock(loop)
    np.save("peer.npy", np.array(results).T)
    return facts


def our_scoring():
    from shiftset.scoring.detection import Ranked, detection_metrics

    scores, ood, make = _scoring_input()

    def ours():
        draws = make()
        return detection_metrics(*(Ranked(scores[side], draws.units[side], draws.weights) for side in (~ood, ood)))

    facts, results = clock(ours)
    np.save("ours.npy", np.stack(list(results.values())))
    return facts


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
