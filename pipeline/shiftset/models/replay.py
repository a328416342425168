"""Training passes as CUDA graphs. A small batch takes a card less time than Python takes to launch its kernels."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

MOST_PIXELS = 256 * 64**2  # in a batch. Larger ones keep a card busy anyway, and each graph holds its own memory.

# torch records on a stream of its own, and then warns that it did.
warnings.filterwarnings("ignore", "The AccumulateGrad node's stream|Attempting to run cuBLAS", UserWarning)


class Replay:
    """Calls `network`. In training on a CUDA card it records one graph for each shape of batch, and replays that."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        self.graphs: dict[torch.Size, Callable[[Tensor], Any]] = {}

    def __call__(self, pixels: Tensor) -> Any:
        if not (pixels.is_cuda and self.network.training and pixels[..., 0].numel() <= MOST_PIXELS):
            return self.network(pixels)
        if pixels.shape not in self.graphs:
            self.graphs[pixels.shape] = self._record(pixels)
        return self.graphs[pixels.shape](pixels)

    def _record(self, pixels: Tensor) -> Callable[[Tensor], Any]:
        """Recording runs the network a few times, which must move neither its statistics nor the random numbers."""
        statistics = [buffer.clone() for buffer in self.network.buffers()]
        with torch.random.fork_rng([pixels.device]), torch.cuda.device(pixels.device):
            graph: Any = self.network
            if not self._waits_for_the_card(pixels):
                own_forward = nn.Sequential(self.network)  # torch replaces the forward of the module that it is given
                graph = torch.cuda.make_graphed_callables(own_forward, (pixels.clone(),), allow_unused_input=True)
        for buffer, before in zip(self.network.buffers(), statistics):
            buffer.copy_(before)
        return graph

    def _waits_for_the_card(self, pixels: Tensor) -> bool:
        """Whether a pass moves values between the card and the CPU, which a graph cannot hold."""
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):  # torch calls its check a prototype
            torch.cuda.set_sync_debug_mode("error")
            try:
                self.network(pixels)
            except RuntimeError:
                return True
            finally:
                torch.cuda.set_sync_debug_mode("default")
        return False
