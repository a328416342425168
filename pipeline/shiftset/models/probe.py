"""kind: probe. A logistic regression on the frozen features of any encoder."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from shiftset.encoders.embedder import Embedder
from shiftset.encoders.spec import Spec
from shiftset.io.arrays import unit
from shiftset.models.contract import Examples, Model, Photos, TrainingData
from shiftset.models.linear import Labelled, apply_head, cross_entropy, fit_head
from shiftset.models.methods import LOSSES, Loss, Step
from shiftset.models.stored import load_arrays, save_arrays
from shiftset.models.zero_shot import CLASS_TEXT, blend, zero_shot_head
from shiftset.params.models import HeadSettings
from shiftset.schema.design import Design
from shiftset.schema.features import Arrays

ROUNDS, ITERATIONS = 8, 15  # updates of the method, and steps of L-BFGS after each


class Probe(Model):
    blended: float | None = None  # zero-shot's share of the head

    def fit(self, data: TrainingData, seed: int) -> list[float]:
        self.encoder = self.context.encoders[-1]
        embedder = Embedder.as_recorded(self.encoder, self.context.embed)
        needs_text = self.settings.how.needs == "text"
        texts = self._texts(embedder, data) if embedder.reads_text or needs_text else {}
        if self.settings.method == "zero_shot":
            self.weights = zero_shot_head(texts[CLASS_TEXT]) | texts
            return []

        head, losses = fit_probe(data, lambda photos: photos.embeddings(self.encoder), self.settings)
        if self.settings.method == "blend":
            zero_shot = zero_shot_head(texts[CLASS_TEXT])
            val = data.val.photos.embeddings(self.encoder)
            weights = self.settings.weights_to_try()
            head, self.blended = blend(head, zero_shot, weights, val, data.val.labels, data.labels)
        self.weights = head | texts
        return losses

    def _texts(self, embedder: Embedder, data: TrainingData) -> Arrays:
        """The prompts of the seen kinds, and that of each output's class; of several classes, their mean."""
        vocabulary = sorted({*self.context.vocabulary, *data.prompts, *chain(*data.class_prompts)})
        vectors = dict(zip(vocabulary, embedder.text(vocabulary)))
        of_classes = [np.mean([vectors[prompt] for prompt in prompts], axis=0) for prompts in data.class_prompts]
        return {"text": np.stack([vectors[prompt] for prompt in data.prompts]), CLASS_TEXT: unit(np.stack(of_classes))}

    def predict(self, photos: Photos) -> Arrays:
        return apply_head(self.weights, photos.embeddings(self.encoder))

    def describe(self) -> str:
        zoomed = ", zoomed in on small subjects" if self.encoder.zoom else ""
        encoder = PurePath(self.encoder.model).name + zoomed
        if self.settings.method == "zero_shot":
            return f"zero-shot {encoder}, from the names of the classes"
        share = "" if self.blended is None else f" at {self.blended:.0%}"
        return self.settings.with_method(f"a linear probe on {encoder}") + share

    def chosen_by(self) -> str:
        return self.settings.chosen_by("the strength")

    def output_of(self, rows: pd.DataFrame, design: Design) -> pd.Series:
        """Zero-shot knows the classes only."""
        return rows[design.class_rank] if self.settings.method == "zero_shot" else super().output_of(rows, design)

    def head(self) -> Arrays:
        return self.weights

    def replace_head(self, head: Arrays) -> None:
        self.weights = self.weights | head

    def save(self, folder: Path, seed: int) -> dict[str, Any]:
        if self.settings.method == "dfr":  # its reference lacks the head
            save_arrays(folder, "weights", seed, self.weights)
        return {"encoder": self.encoder.record()}

    def load(self, folder: Path, seed: int, state: dict[str, Any], head: Arrays) -> None:
        self.encoder = Spec.from_record(state["encoder"])
        self.weights = load_arrays(folder, "weights", seed) if self.settings.method == "dfr" else head


def fit_probe(
    data: TrainingData, embed: Callable[[Photos], np.ndarray], settings: HeadSettings
) -> tuple[Arrays, list[float]]:
    """The head, and each candidate's loss on val.csv. A method with a loss of its own starts from the plain head."""
    method = LOSSES[settings.loss]
    weights = settings.loss_weights()
    train = Labelled(embed(data.train.photos), data.train.targets, settings.shares(data.train))
    val_shares = settings.shares(data.val, validating=True)
    val = Labelled(embed(data.val.photos), data.val.targets, val_shares)
    width = train.features.shape[1]
    target = embed(data.unlabelled) if len(data.unlabelled) else np.empty((0, width))

    if settings.how.on_probes == "align":
        fits = []
        for weight in weights:
            of_train, of_val = method.align(train.features, val.features, target, weight)
            fits.append(fit_head(replace(train, features=of_train), replace(val, features=of_val), settings.strengths))
        return min(fits, key=lambda fit: min(fit[1]))[0], [loss for _, losses in fits for loss in losses]

    head, losses = fit_head(train, val, settings.strengths)
    c = settings.strengths[int(np.argmin(losses))]
    group_sizes = np.bincount(data.train.groups)
    heads = [_minimise(method(weight, width, group_sizes), head, c, train, data.train, target) for weight in weights]
    entropies = [cross_entropy(apply_head(each, val.features)["logits"], val.targets) for each in heads]
    losses = [method.validation_loss(each, val_shares, data.val.groups) for each in entropies]
    return heads[int(np.argmin(losses))], losses


def _minimise(method: Loss, start: Arrays, c: float, train: Labelled, examples: Examples, target: np.ndarray) -> Arrays:
    """Minimise the method's loss plus scikit-learn's penalty at C = `c`, on all photos at once.

    scikit-learn stops short of the minimum, so going on from its `start` would change the head under any loss. The
    slope that it left is taken out of the objective, and what then moves the head is the method alone.
    """
    import torch

    from shiftset.encoders.runtime import one_thread

    features, target_features, shares = (torch.tensor(each).double() for each in (train.features, target, train.shares))
    targets, groups, environments = map(torch.tensor, (examples.targets, examples.groups, examples.environments))
    weight, bias = (torch.tensor(start[name]).double().contiguous().requires_grad_() for name in ("weight", "bias"))
    penalty = 1 / (c * len(targets)) / (1 if len(weight) == 2 else 2)  # two classes share one row, halved
    method.state.double()

    def step_at(progress: float) -> Step:
        losses = torch.nn.functional.cross_entropy(features @ weight.T + bias, targets, reduction="none")
        target_logits = target_features @ weight.T + bias
        return Step(
            losses, shares, groups, environments, features, target_features, target_logits, progress, 1 / ROUNDS
        )

    def penalised(loss: torch.Tensor) -> torch.Tensor:
        return loss + penalty * weight.square().sum()

    def one_round(progress: float) -> None:
        optimizer = torch.optim.LBFGS([weight, bias], max_iter=ITERATIONS, line_search_fn="strong_wolfe")

        def objective() -> torch.Tensor:
            optimizer.zero_grad()
            loss = penalised(method.loss(step_at(progress))) - (weight_slope * weight).sum() - bias_slope @ bias
            loss.backward()
            return loss

        with torch.no_grad():
            method.update(step_at(progress))
        optimizer.step(objective)

    with one_thread():
        weight_slope, bias_slope = torch.autograd.grad(penalised(shares @ step_at(0).losses), [weight, bias])
        for number in range(1, ROUNDS + 1):
            one_round(number / ROUNDS)
    return {"weight": weight.detach().float().numpy(), "bias": bias.detach().float().numpy()}
