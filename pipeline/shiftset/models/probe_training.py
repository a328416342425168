"""Fitting a linear head on frozen features, by any method that suits one."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from shiftset.core.features import Arrays
from shiftset.models.contract import Examples, Photos, TrainingData
from shiftset.models.linear import Labelled, fit_head, head_loss
from shiftset.models.methods import Method, Step

if TYPE_CHECKING:
    from shiftset.models.probe import HeadSettings

ROUNDS, ITERATIONS = 8, 15  # updates of the method, and steps of L-BFGS after each


def fit_probe(
    data: TrainingData, embed: Callable[[Photos], np.ndarray], settings: "HeadSettings"
) -> tuple[Arrays, list[float]]:
    """The head, and each candidate's loss on val.csv. A method with a loss of its own starts from the plain head."""
    target = embed(data.unlabelled) if len(data.unlabelled) else np.empty((0, 0))
    features = settings.how.align(embed(data.train.photos), embed(data.val.photos), target)
    train, val = (
        Labelled(own, part.targets, settings.shares(part)) for own, part in zip(features, (data.train, data.val))
    )
    head, losses = fit_head(train, val, settings.strengths)
    if settings.how.on_probes == "align":
        return head, losses

    c, width = settings.strengths[int(np.argmin(losses))], train.features.shape[1]
    methods = [settings.how(weight, width, data.train.groups.max() + 1) for weight in settings.weights_to_try()]
    heads = [_minimise(method, head, c, train, data.train, target.reshape(len(target), width)) for method in methods]
    losses = [head_loss(each, val) for each in heads]
    return heads[int(np.argmin(losses))], losses


def _minimise(
    method: Method, start: Arrays, c: float, train: Labelled, examples: Examples, target: np.ndarray
) -> Arrays:
    """Minimise the method's loss plus scikit-learn's penalty at C = `c`, on all photos at once."""
    import torch

    from shiftset.runtime.precision import one_thread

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
