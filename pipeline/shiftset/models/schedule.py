"""The settings that every network has. The defaults are a short schedule; `train.recipe` can name another."""

from pydantic import Field

from shiftset.core.params import Count, ModelSettings, Positive, Text


class Schedule(ModelSettings):
    backbone: Text = "resnet18.a1_in1k"
    size: int = Field(default=64, ge=32, le=1024)
    epochs: Count = 12
    batch_size: int = Field(default=64, ge=2)
    learning_rate: Positive = 0.001
    halve_every: int = Field(default=0, ge=0)  # epochs; 0 is a cosine decay
    augment: bool = True
