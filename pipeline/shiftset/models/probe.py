"""kind: probe. A logistic regression on the frozen features of any encoder."""

from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from shiftset.encoders.embedder import Embedder
from shiftset.encoders.spec import Spec
from shiftset.models.contract import Examples, Model, Photos, TrainingData
from shiftset.models.linear import Labelled, apply_head, fit_head, head_loss
from shiftset.models.methods import LOSSES, Loss, Step
from shiftset.params.models import HeadSettings
from shiftset.schema.features import Arrays

ROUNDS, ITERATIONS = 8, 15  # updates of the method, and steps of L-BFGS after each


class Probe(Model):
    def fit(self, data: TrainingData, seed: int) -> list[float]:
        self.encoder = self.context.encoders[-1]
        self.weights, losses = fit_probe(data, lambda photos: photos.embeddings(self.encoder), self.settings)
        embedder = Embedder.as_recorded(self.encoder, self.context.embed)
        if embedder.reads_text:
            vocabulary = sorted({*self.context.vocabulary, *data.prompts})
            rows = [vocabulary.index(prompt) for prompt in data.prompts]
            self.weights["text"] = embedder.text(vocabulary)[rows]
        return losses

    def predict(self, photos: Photos) -> Arrays:
        return apply_head(self.weights, photos.embeddings(self.encoder))

    def describe(self) -> str:
        zoomed = ", zoomed in on small subjects" if self.encoder.zoom else ""
        return self.settings.with_method(f"a linear probe on {PurePath(self.encoder.model).name}{zoomed}")

    def chosen_by(self) -> str:
        return self.settings.chosen_by("the strength")

    def head(self) -> Arrays:
        return self.weights

    def save(self, folder: Path, seed: int) -> dict[str, Any]:
        return {"encoder": self.encoder.record()}

    def load(self, folder: Path, seed: int, state: dict[str, Any], head: Arrays) -> None:
        self.encoder = Spec.from_record(state["encoder"])
        self.weights = head


def fit_probe(
    data: TrainingData, embed: Callable[[Photos], np.ndarray], settings: HeadSettings
) -> tuple[Arrays, list[float]]:
    """The head, and each candidate's loss on val.csv. A method with a loss of its own starts from the plain head."""
    target = embed(data.unlabelled) if len(data.unlabelled) else np.empty((0, 0))
    features = LOSSES[settings.method].align(embed(data.train.photos), embed(data.val.photos), target)
    train, val = (
        Labelled(own, part.targets, settings.shares(part)) for own, part in zip(features, (data.train, data.val))
    )
    head, losses = fit_head(train, val, settings.strengths)
    if settings.how.on_probes == "align":
        return head, losses

    c = settings.strengths[int(np.argmin(losses))]
    width = train.features.shape[1]
    methods = [
        LOSSES[settings.method](weight, width, data.train.groups.max() + 1) for weight in settings.weights_to_try()
    ]
    heads = [_minimise(method, head, c, train, data.train, target.reshape(len(target), width)) for method in methods]
    losses = [head_loss(each, val) for each in heads]
    return heads[int(np.argmin(losses))], losses


def _minimise(method: Loss, start: Arrays, c: float, train: Labelled, examples: Examples, target: np.ndarray) -> Arrays:
    """Minimise the method's loss plus scikit-learn's penalty at C = `c`, on all photos at once."""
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

    def one_round(progress: float) -> None:
        optimizer = torch.optim.LBFGS([weight, bias], max_iter=ITERATIONS, line_search_fn="strong_wolfe")

        def objective() -> torch.Tensor:
            optimizer.zero_grad()
            loss = method.loss(step_at(progress)) + penalty * weight.square().sum()
            loss.backward()
            return loss

        with torch.no_grad():
            method.update(step_at(progress))
        optimizer.step(objective)

    with one_thread():
        for number in range(1, ROUNDS + 1):
            one_round(number / ROUNDS)
    return {"weight": weight.detach().float().numpy(), "bias": bias.detach().float().numpy()}
