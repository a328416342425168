"""Loading the network that a spec describes."""

import logging
from collections.abc import Callable
from functools import lru_cache
from textwrap import shorten

from shiftset.core.errors import ShiftsetError
from shiftset.embed.catalogue import check_judge
from shiftset.embed.clip_models import ClipNetwork
from shiftset.embed.judge import Judge
from shiftset.embed.network import Network
from shiftset.embed.spec import JUDGE, Spec
from shiftset.embed.timm_models import TimmNetwork
from shiftset.runtime.precision import one_thread

NETWORKS: dict[str, Callable[[Spec], Network]] = {JUDGE: Judge, "timm": TimmNetwork, "open_clip": ClipNetwork}


@lru_cache(maxsize=1)
def load_network(spec: Spec) -> Network:
    if spec.family == JUDGE:
        check_judge(spec.model, spec.pretrained)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        with one_thread():  # loading can resample the position embeddings
            return NETWORKS[spec.family](spec)
    except (ShiftsetError, MemoryError):
        raise
    except Exception as error:  # the hub, the file system and the loaders each have their own kinds
        cause = shorten(str(error), 300)
        at_size = f" at {spec.size} px" if spec.size else ""
        raise ShiftsetError(
            f"Cannot load the weights of {spec.model} ({spec.pretrained or 'its own'}){at_size}: {cause}\n"
            "Connect to the network once, or give as `pretrained` a checkpoint file that fits the model."
        ) from error
