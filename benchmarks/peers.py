"""What a skilled user would write in place of shiftset, each as its library's documentation advises.

speed.py runs one function in each process. A function that returns seconds has left its own start-up out of them.
"""

import os
import sys
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

from shiftset.encoders.hardware import cpu_has
from shiftset.encoders.in_openvino import openvino
from shiftset.encoders.preprocessing import Framing
from shiftset.encoders.towers import Normalise
from shiftset.io.machine import cores
from timing import run_contender

CLIP = "ViT-B-32-quickgelu"


def autocast(device: str, on_card: torch.dtype = torch.float16) -> torch.autocast:
    """On a CPU without bfloat16, autocast would only slow the peer down."""
    if device == "cpu":
        return torch.autocast(device, torch.bfloat16, enabled=cpu_has("bfloat16"))
    return torch.autocast(device, on_card)


def load(name: str):
    """An image model and its library's transform."""
    if name == CLIP:
        import open_clip

        model, transform = open_clip.create_model_from_pretrained(name, "openai")
        return model.visual.eval(), transform
    import timm

    sized = {"img_size": 224} if "dinov2" in name else {}
    model = timm.create_model(name, pretrained=True, num_classes=0, **sized).eval()
    return model, timm.data.create_transform(**timm.data.resolve_model_data_config(model, sized))


def loader(photos: ImageFolder, device: str) -> DataLoader:
    on_card = device != "cpu"
    batch = min(128 if on_card else 16, len(photos) // (4 * cores()))  # few photos still keep every worker busy
    return DataLoader(photos, batch, num_workers=cores(), pin_memory=on_card)


@torch.inference_mode()
def embed_in_torch(name: str, photos: ImageFolder, device: str, exact: bool = False) -> tuple[np.ndarray, float]:
    model, photos.transform = load(name)
    model, batches = model.to(device, memory_format=torch.channels_last), loader(photos, device)
    with torch.autocast(device, enabled=False) if exact else autocast(device):
        model(torch.zeros(batches.batch_size, 3, 224, 224, device=device))
        start = perf_counter()
        parts = [model(x.to(device, non_blocking=True, memory_format=torch.channels_last)) for x, _ in batches]
        return torch.cat(parts).float().cpu().numpy(), perf_counter() - start


def embed_in_openvino(name: str, photos: ImageFolder, batch: int = 8) -> tuple[np.ndarray, float]:
    """A static shape, a stream for each core and a queue of requests. It resizes as shiftset does."""
    visual, library_transform = load(name)
    levels = library_transform.transforms[-1]
    model = torch.nn.Sequential(Normalise(levels.mean, levels.std), visual).eval()
    photos.transform, example = Framing.square(224).apply, torch.zeros(batch, 224, 224, 3, dtype=torch.uint8)
    converted = openvino.convert_model(model, example_input=example, input=[(list(example.shape), openvino.Type.u8)])
    hints = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": "bf16" if cpu_has("bfloat16") else "f32"}
    compiled = openvino.compile_model(converted, "CPU", hints | {"NUM_STREAMS": cores()})
    queue, parts = openvino.AsyncInferQueue(compiled), {}
    queue.set_callback(lambda request, number: parts.update({number: request.get_output_tensor(0).data.copy()}))
    for _ in range(len(queue)):
        queue.start_async([example.numpy()], 0)
    queue.wait_all()
    start = perf_counter()
    for number, (inputs, _) in enumerate(DataLoader(photos, batch, num_workers=1)):
        queue.start_async([torch.cat([inputs, example[len(inputs) :]]).numpy()], number)
    queue.wait_all()
    return np.concatenate([parts[number] for number in sorted(parts)])[: len(photos)], perf_counter() - start


def embed(way: str, name: str, folder: str, device: str) -> float:
    """`way` is openvino, autocast or float32. The embeddings are left in a file of that name."""
    photos = ImageFolder(folder)
    if way == "openvino":
        embeddings, seconds = embed_in_openvino(name, photos)
    else:
        embeddings, seconds = embed_in_torch(name, photos, device, exact=way == "float32")
    np.save(f"{way}.npy", embeddings)
    return seconds


def feed(folder: str, device: str) -> float:
    import open_clip

    batches = loader(ImageFolder(folder, open_clip.image_transform(224, is_train=False)), device)
    torch.zeros(1, device=device)
    start = perf_counter()
    for inputs, _ in batches:
        inputs.to(device, non_blocking=True)
    return perf_counter() - start


def manifests(tree: str, device: str, size_min: str) -> None:
    """The article's recipe: CLIP, cleanlab, then `KMeansConstrained` with one start."""
    import pandas as pd
    from cleanlab.filter import find_label_issues
    from k_means_constrained import KMeansConstrained
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict
    from sklearn.preprocessing import normalize

    class Chordates(ImageFolder):
        def find_classes(self, directory):
            species = sorted(name for name in os.listdir(directory) if "_Chordata_" in name)
            return species, {name: number for number, name in enumerate(species)}

    photos = Chordates(tree)
    found, _ = embed_in_openvino(CLIP, photos) if device == "cpu" else embed_in_torch(CLIP, photos, device)
    embeddings, rows = normalize(found), pd.DataFrame(photos.samples, columns=["path", "species"])
    labels = pd.factorize(np.array([name.split("_")[3] for name in photos.classes])[rows["species"]])[0]
    chances = cross_val_predict(LogisticRegression(C=10), embeddings, labels, cv=5, method="predict_proba")
    kept = ~find_label_issues(labels, chances)
    clusters = KMeansConstrained(10, size_min=int(size_min), n_init=1, random_state=0).fit_predict(embeddings[kept])
    rows[kept].assign(environment=clusters).to_csv("peer.csv")


def train(name: str, folder: str, device: str) -> None:
    """Train on `train/`, choose the epoch on `val/` and predict `all/`, with shiftset's network and schedule."""
    from torchvision.transforms import v2

    from shiftset.models.networks import Classifier, SmallMapConv2d, Vae
    from shiftset.params import Params

    settings = Params().train.sections[name]
    as_is = [v2.Resize(settings.size), v2.CenterCrop(settings.size), v2.PILToTensor()]
    moved = [*as_is, v2.RandomCrop(settings.size, settings.size // 8, padding_mode="edge"), v2.RandomHorizontalFlip()]

    def batches(part: str, steps: list, size: int, **options) -> DataLoader:
        photos = ImageFolder(Path(folder, part), v2.Compose(steps))
        return DataLoader(
            photos, size, num_workers=cores(), persistent_workers=True, pin_memory=device != "cpu", **options
        )

    training = batches("train", moved, settings.batch_size, shuffle=True, drop_last=True)
    validation, everything = batches("val", as_is, 64), batches("all", as_is, 64)
    if name == "vae":
        network = Vae(settings.backbone, settings.size, settings.latents)
    else:
        network = Classifier(settings.backbone, settings.size, len(training.dataset.classes), pretrained=True)
    for layer in network.modules():
        if isinstance(layer, SmallMapConv2d):  # that is shiftset's own
            layer.__class__ = torch.nn.Conv2d
    network.to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(network.parameters(), settings.learning_rate, fused=True)
    torch.backends.cudnn.benchmark = True

    def pixels(images: torch.Tensor) -> torch.Tensor:
        return images.to(device, non_blocking=True).permute(0, 2, 3, 1).contiguous()

    def loss(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        with autocast(device, torch.bfloat16):
            result = network(pixels(images))
            if name == "vae":
                return result.mean()
            smoothing = 1 - settings.alpha
            return torch.nn.functional.cross_entropy(result["logits"], labels.to(device), label_smoothing=smoothing)

    least = np.inf
    for _ in range(settings.epochs):
        network.train()
        for batch in training:
            optimizer.zero_grad()
            loss(*batch).backward()
            optimizer.step()
        network.eval()
        with torch.no_grad():
            if (total := float(sum(loss(*batch) for batch in validation))) < least:
                least, best = total, {key: value.clone() for key, value in network.state_dict().items()}
    network.load_state_dict(best)
    with torch.inference_mode(), autocast(device, torch.bfloat16):
        torch.save([network.outputs(pixels(images)) for images, _ in everything], "peer.pt")


if __name__ == "__main__":
    run_contender(globals(), sys.argv[1:])
