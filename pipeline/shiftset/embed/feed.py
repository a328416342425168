"""Keeping a CUDA card busy. Threads cannot: they queue for Python's lock at about a thousand photos a second."""

import shutil
import sys
from collections.abc import Iterator, Mapping
from itertools import islice
from math import prod

import torch
from torch.utils.data import DataLoader, Dataset

from shiftset.core.errors import ShiftsetError
from shiftset.core.machine import cores, keep_freed_memory
from shiftset.embed.decoding import Decoded
from shiftset.embed.encoder import Encoder, decode_for
from shiftset.embed.job import Chunk

PIECE = 32  # photos that a process decodes at a time; few, so that large photos keep every core busy too
PIECES_HELD = 3  # by each process: two that it has prefetched, and one that it is handing over


def decoding_processes(encoders: Mapping[int, Encoder]) -> int:
    """One for each core, or as many as shared memory has room for: a container may have only 64 MB.

    None outside Linux, where a new process would run the user's own script again.
    """
    if sys.platform != "linux":
        return 0
    photo_bytes = sum(3 * prod(framing.size) for framing in {encoder.framing for encoder in encoders.values()})
    room = shutil.disk_usage("/dev/shm").free // 2
    return min(cores(), room // (PIECES_HELD * PIECE * photo_bytes))


def batches_on_card(encoders: Mapping[int, Encoder], chunk: Chunk, processes: int) -> Iterator[Decoded]:
    """The chunk's photos in order, in whole batches whose inputs are on the encoders' device."""
    pieces, first = _Pieces(encoders, chunk.split(PIECE)), next(iter(encoders.values()))
    loader = DataLoader(
        pieces,
        batch_size=None,
        collate_fn=lambda decoded: decoded,
        num_workers=min(processes, len(pieces)),
        worker_init_fn=lambda _: keep_freed_memory(),
        multiprocessing_context="fork",
        pin_memory=first.device.type == "cuda",
        generator=torch.Generator(),  # or the loader would draw from the user's
    )
    arriving = iter(loader)
    while parts := list(islice(arriving, max(1, first.batch // PIECE))):
        for part in parts:
            if isinstance(part, ShiftsetError):
                raise part
        yield _joined(parts, first.device)


class _Pieces(Dataset):
    def __init__(self, encoders: Mapping[int, Encoder], pieces: list[Chunk]) -> None:
        self.encoders, self.pieces = encoders, pieces

    def __len__(self) -> int:
        return len(self.pieces)

    def __getitem__(self, index: int) -> Decoded | ShiftsetError:
        try:
            return decode_for(self.encoders, self.pieces[index].photos)
        except ShiftsetError as error:  # raised from here, it would reach the user inside a traceback
            return error


def _joined(parts: list[Decoded], device: torch.device) -> Decoded:
    problems = {digest: problem for part in parts for digest, problem in part.problems.items()}
    readable = [part for part in parts if part.hashes]
    if not readable:
        return Decoded([], problems, {}, None)
    inputs = {
        framing: torch.cat([part.inputs[framing].to(device, non_blocking=True) for part in readable])
        for framing in readable[0].inputs
    }
    thumbnails = [part.thumbnails for part in readable if part.thumbnails is not None]
    hashes = [digest for part in readable for digest in part.hashes]
    return Decoded(hashes, problems, inputs, torch.cat(thumbnails) if thumbnails else None)
