"""The training methods. Each turns a `Step` into a loss, for a network's batch or for all of a probe's photos.

Below, ℓ is a photo's cross-entropy, a *group* is a label in one environment (or on one side of a shortcut), and λ is
the method's `weight`. At λ = 0 a method that adapts gives plain training's very weights. A plain probe needs no torch,
so only the methods that use it import it.

The methods that change a plainly trained model have no loss: see reweighting.py, zero_shot.py and batch_norm.py.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Step:
    losses: "Tensor"  # (photos,): ℓ of each labelled photo
    shares: "Tensor"  # (photos,): how much each counts; they sum to 1
    groups: "Tensor"  # (photos,), numbered from 0
    environments: "Tensor"  # (photos,), numbered from 0
    features: "Tensor"  # (photos, width)
    target_features: "Tensor"  # (unlabelled photos, width); none unless the method adapts
    target_logits: "Tensor"  # (unlabelled photos, outputs)
    progress: float  # from 0 at the start of training to 1 at its end
    pace: float  # what one step adds to `progress`

    def risks(self, by: "Tensor") -> "tuple[Tensor, Tensor]":
        """The values that `by` takes, and the mean ℓ of the photos of each."""
        values, places = by.unique(return_inverse=True)
        members = (places == places.new_tensor(range(len(values)))[:, None]) * self.shares  # (values, photos)
        return values, members @ self.losses / members.sum(dim=1)


class Loss:
    """Plain training: the mean over labels of their mean ℓ, since the scores weigh labels equally too."""

    # Whether a network normalises a batch of the target by that batch's own statistics, and not as it does in testing.
    normalises_target_apart = False

    def __init__(self, weight: float, width: int, group_sizes: np.ndarray) -> None:
        """`width` is that of the features, and `group_sizes` counts the training photos of each group."""
        from torch import nn

        self.weight = weight
        self.state: Any = nn.Module()  # whatever it learns or remembers; checkpoints hold it

    def update(self, step: Step) -> None:
        """Change what is held fixed while `loss` is minimised. It gets no gradients."""

    def loss(self, step: Step) -> "Tensor":
        return step.shares @ step.losses

    @staticmethod
    def validation_loss(losses: np.ndarray, shares: np.ndarray, groups: np.ndarray) -> float:
        """What candidates are chosen by, from ℓ on val.csv. All three are (photos,)."""
        return float((shares * losses).sum())

    @staticmethod
    def align(train: np.ndarray, val: np.ndarray, target: np.ndarray, weight: float) -> tuple[np.ndarray, np.ndarray]:
        """A probe's labelled features, (photos, width), as it is to be fitted on them."""
        return train, val


class Balance(Loss):
    """The mean over groups of their mean ℓ (Idrissi et al. 2022)."""


class GroupDro(Balance):
    """Σ q·R over the groups' risks R, where each step multiplies q by exp(η (R + C / √n)) (Sagawa et al. 2020).

    C / √n is the paper's adjustment for a group of n photos, whose risk understates its true one the more the smaller
    it is. η is λ over the number of steps, so that λ means the same on a short schedule as on a long one.

    The paper finds that it needs strong weight decay or early stopping, chosen by the worst group's accuracy on
    balanced validation data. So are they here, with the expected error 1 − exp(−ℓ) in place of a count of mistakes,
    which would tie and jump in groups of a dozen photos.
    """

    ADJUSTMENT = 1.0  # C; the paper searches from 0 to 5
    FEWEST = 5  # photos; a smaller group of val.csv is the worst only if none is larger

    def __init__(self, weight: float, width: int, group_sizes: np.ndarray) -> None:
        import torch

        super().__init__(weight, width, group_sizes)
        self.state.register_buffer("log_q", torch.zeros(len(group_sizes)))
        self.state.register_buffer("adjustments", self.ADJUSTMENT / torch.tensor(group_sizes).clamp(min=1).sqrt())

    def update(self, step: Step) -> None:
        groups, risks = step.risks(step.groups)
        self.state.log_q[groups] += self.weight * step.pace * (risks + self.state.adjustments[groups])

    def loss(self, step: Step) -> "Tensor":
        groups, risks = step.risks(step.groups)
        return self.state.log_q[groups].softmax(dim=0) @ risks

    @staticmethod
    def validation_loss(losses: np.ndarray, shares: np.ndarray, groups: np.ndarray) -> float:
        sizes = np.bincount(groups)
        counted = sizes >= min(GroupDro.FEWEST, sizes.max())
        return float((np.bincount(groups, -np.expm1(-losses))[counted] / sizes[counted]).max())


class VRex(Loss):
    """The mean of the environments' risks, plus λ times their variance (Krueger et al. 2021).

    As in the paper, the penalty is switched on at a stroke, once the model has learnt something and before it
    overfits, and λ is chosen on val.csv. The paper's λ goes far higher, on schedules of many more steps.
    With a shortcut, the environments differ in how far it holds: see `shortcut_environments` in training.py.
    """

    SWITCH = 0.25  # of training

    def loss(self, step: Step) -> "Tensor":
        _, risks = step.risks(step.environments)
        weight = self.weight if step.progress >= self.SWITCH else 0.0
        return super().loss(step) + weight * risks.var(correction=0)  # the shares weigh environments equally


class Coral(Loss):
    """Plain training plus λ times the mean squared difference of the features' means and of their covariances.

    That is Deep CORAL (Sun and Saenko 2016), with the means added as DomainBed does. A probe's features cannot learn,
    so there they are whitened and given the target's covariance (Sun et al. 2016), and moved to its mean. A λ
    below 1 moves them that share of the way.
    """

    def loss(self, step: Step) -> "Tensor":
        source, target = step.features, step.target_features
        means = (source.mean(dim=0) - target.mean(dim=0)).square().mean()
        covariances = (source.T.cov() - target.T.cov()).square().mean()
        return super().loss(step) + self.weight * (means + covariances)

    @staticmethod
    def align(train: np.ndarray, val: np.ndarray, target: np.ndarray, weight: float) -> tuple[np.ndarray, np.ndarray]:
        from skada import CORALAdapter

        source_domain, target_domain = 1, -1  # skada's signs
        domains = np.repeat([source_domain, target_domain], [len(train), len(target)])
        adapter = CORALAdapter().fit(np.vstack([train, target]).astype(np.float64), sample_domain=domains)
        both = np.vstack([train, val])
        centred = adapter.transform(both, sample_domain=np.full(len(both), source_domain), allow_source=True)
        moved = both + min(weight, 1) * (centred + target.mean(axis=0) - both)
        return moved[: len(train)], moved[len(train) :]


class Dann(Loss):
    """Plain training plus the log loss of an adversary that tells source from target by the features.

    Its gradient reaches the features reversed, and times λ (2 / (1 + exp(−10 progress)) − 1) (Ganin et al. 2016).
    """

    HIDDEN = 256  # as in DomainBed
    normalises_target_apart = True  # or the adversary tells the two normalisations apart, and training collapses

    def __init__(self, weight: float, width: int, group_sizes: np.ndarray) -> None:
        from torch import nn

        super().__init__(weight, width, group_sizes)
        self.state = nn.Sequential(nn.Linear(width, self.HIDDEN), nn.ReLU(), nn.Linear(self.HIDDEN, 1))

    def loss(self, step: Step) -> "Tensor":
        from torch.nn.functional import softplus

        reversal = self.weight * math.tanh(5 * step.progress)  # the same curve as above

        def odds_of_target(features: "Tensor") -> "Tensor":
            same_value_reversed_gradient = (1 + reversal) * features.detach() - reversal * features
            return self.state(same_value_reversed_gradient)

        mistakes = (
            softplus(odds_of_target(step.features)).mean() + softplus(-odds_of_target(step.target_features)).mean()
        )
        return super().loss(step) + mistakes / 2


class SelfTraining(Loss):
    """Plain training plus λ times ℓ on the target, with the model's own answers as labels (Lee 2013).

    Only its surest answers count. Their share grows from none to nine tenths over the first third of training.
    """

    FINAL_SHARE, RAMP = 0.9, 1 / 3  # set on the small problems of the tests; a slower ramp left networks unmoved

    def update(self, step: Step) -> None:
        confidence, self.answers = step.target_logits.log_softmax(dim=1).max(dim=1)
        share = self.FINAL_SHARE * min(step.progress / self.RAMP, 1)
        self.surest = confidence.topk(int(share * len(confidence))).indices

    def loss(self, step: Step) -> "Tensor":
        log_chances = step.target_logits.log_softmax(dim=1)[self.surest, self.answers[self.surest]]
        return super().loss(step) - self.weight * log_chances.sum() / len(self.answers)


class Oracle(Loss):
    """Plain training, with the adapt part and its labels added to train.csv. It shows how much there is to win."""


LOSSES: dict[str, type[Loss]] = {
    "plain": Loss,
    "balance": Balance,
    "groupdro": GroupDro,
    "vrex": VRex,
    "coral": Coral,
    "dann": Dann,
    "self_training": SelfTraining,
    "oracle": Oracle,
}
