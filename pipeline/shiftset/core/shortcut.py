"""A planted shortcut: the training environments form two sides, and each class is usually on one of them."""

from dataclasses import dataclass

import numpy as np

NO_SIDE = -1


@dataclass(frozen=True)
class Shortcut:
    share: float  # of the photos of train.csv and val.csv that are on their class's usual side
    sides: list[list[int]]  # the environments of side 0, and of side 1
    usual_side: dict[str, int]  # by class name

    @property
    def environments(self) -> list[int]:
        return sorted([*self.sides[0], *self.sides[1]])

    def classes_of(self, side: int) -> list[str]:
        return [name for name, usual in self.usual_side.items() if usual == side]

    def side_of(self, environments: np.ndarray) -> np.ndarray:
        return np.select([np.isin(environments, side) for side in self.sides], [0, 1], NO_SIDE)

    def agrees(self, labels: np.ndarray, environments: np.ndarray, classes: list[str]) -> np.ndarray:
        """Whether each photo is on its class's usual side. `classes` names the labels."""
        return self.side_of(environments) == np.array([self.usual_side[name] for name in classes])[labels]
