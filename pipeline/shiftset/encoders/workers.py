"""Running an encoder on this machine's cores, its card or a Dask cluster, a bounded number of photos at a time."""

import shutil
import sys
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from math import prod
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from shiftset.encoders.preprocessing import Decoded, decode_photos
from shiftset.encoders.running import CARD_BATCH, RunningEncoder, start_encoder
from shiftset.encoders.runtime import one_thread
from shiftset.encoders.spec import Job, Photo, Result
from shiftset.io.console import say
from shiftset.io.errors import ShiftsetError
from shiftset.io.machine import cores, keep_freed_memory, releases

PIECE = 32  # photos that a process decodes at a time; few, so that large photos keep every core busy too
PIECES_HELD = 3  # by each process: two that it has prefetched, and one that it is handing over

LEAST_CHUNK = 8  # photos; a whole number of every network's batches on a CPU
CHUNKS_FOR_A_THREAD = 4  # of a cluster, at least, so that its workers finish at about the same time

_loading = threading.Lock()
_latest: dict[Job, RunningEncoder] = {}  # one encoder is kept in memory


def encoder_for(job: Job) -> RunningEncoder:
    """A job that leaves the precision open is afterwards known by the one that it came to."""
    with _loading:
        if job not in _latest:
            _latest.clear()
            releases.add(_latest.clear)
            encoder = start_encoder(job)
            _latest[job] = _latest[job.in_precision(encoder.runner.runtime.precision)] = encoder
        return _latest[job]


def settle_precision(job: Job, scheduler: str | None) -> str:
    """The precision that a job comes to on this machine, or on a worker of the cluster."""
    if not scheduler:
        return encoder_for(job).runner.runtime.precision
    with _cluster(scheduler) as client:
        return client.submit(settle_precision, job, None, pure=False).result()


def embed_all(job: Job, photos: list[Photo], scheduler: str | None) -> Generator[Result, None, None]:
    """The results for a few photos at a time, as they finish."""
    return _on_cluster(job, photos, scheduler) if scheduler else _on_this_machine(job, photos)


def embed_chunk(job: Job, photos: list[Photo]) -> Result:
    """A worker's task, on one thread: whole batches side by side beat one batch that is shared between cores."""
    torch.set_num_threads(1)
    encoder = encoder_for(job)
    return embed_decoded(encoder, decode_photos(photos, encoder.framing, encoder.is_judge))


def embed_decoded(encoder: RunningEncoder, decoded: Decoded) -> Result:
    """The judge's store also takes the training images."""
    features = {} if decoded.inputs is None else encoder(decoded.inputs)
    if decoded.thumbnails is not None:
        features["pixels"] = decoded.thumbnails.numpy()
    return Result(decoded.hashes, decoded.problems, features)


def decoding_processes(encoder: RunningEncoder) -> int:
    """One for each core, or as many as shared memory has room for: a container may have only 64 MB.

    None outside Linux, where a new process would run the user's own script again.
    """
    if sys.platform != "linux":
        return 0
    room = shutil.disk_usage("/dev/shm").free // 2
    return min(cores(), room // (PIECES_HELD * PIECE * 3 * prod(encoder.framing.size)))


def batches_on_card(encoder: RunningEncoder, photos: list[Photo], processes: int) -> Iterator[Decoded]:
    """The photos in order, in whole batches whose inputs are on the encoder's device."""
    pieces = _Pieces(encoder, _chunks(photos, PIECE))
    loader = DataLoader(
        pieces,
        batch_size=None,
        collate_fn=lambda decoded: decoded,
        num_workers=min(processes, len(pieces)),
        worker_init_fn=lambda _: keep_freed_memory(),
        multiprocessing_context="fork",
        pin_memory=encoder.device.type == "cuda",
        generator=torch.Generator(),  # or the loader would draw from the user's
    )
    arriving = iter(loader)
    while parts := list(islice(arriving, max(1, encoder.batch // PIECE))):
        for part in parts:
            if isinstance(part, ShiftsetError):
                raise part
        yield _joined(parts, encoder.device)


class _Pieces(Dataset):
    def __init__(self, encoder: RunningEncoder, pieces: list[list[Photo]]) -> None:
        self.encoder = encoder
        self.pieces = pieces

    def __len__(self) -> int:
        return len(self.pieces)

    def __getitem__(self, index: int) -> Decoded | ShiftsetError:
        try:
            return decode_photos(self.pieces[index], self.encoder.framing, self.encoder.is_judge)
        except ShiftsetError as error:  # raised from here, it would reach the user inside a traceback
            return error


def _joined(parts: list[Decoded], device: torch.device) -> Decoded:
    hashes = [digest for part in parts for digest in part.hashes]
    problems = {digest: problem for part in parts for digest, problem in part.problems.items()}
    inputs = [part.inputs.to(device, non_blocking=True) for part in parts if part.inputs is not None]
    thumbnails = [part.thumbnails for part in parts if part.thumbnails is not None]
    return Decoded(hashes, problems, *(torch.cat(pieces) if pieces else None for pieces in (inputs, thumbnails)))


def _on_this_machine(job: Job, photos: list[Photo]) -> Generator[Result, None, None]:
    encoder = encoder_for(job)
    say(f"Embedding {len(photos):,} photos with {encoder.name} on {encoder.device}, by {encoder.runner.runtime}.")
    processes = decoding_processes(encoder) if encoder.device.type == "cuda" else 0
    with one_thread():
        if processes:
            yield from (embed_decoded(encoder, decoded) for decoded in batches_on_card(encoder, photos, processes))
            return
        pool = ThreadPoolExecutor(cores())
        try:
            yield from _as_they_finish(pool, 2 * cores(), job, _chunks(photos, max(LEAST_CHUNK, encoder.batch)))
        finally:
            pool.shutdown(cancel_futures=True)


def _on_cluster(job: Job, photos: list[Photo], address: str) -> Generator[Result, None, None]:
    with _cluster(address) as client:
        threads = sum(client.nthreads().values())
        say(f"Embedding {len(photos):,} photos on {threads} threads of the Dask cluster at {address}.")
        share = len(photos) // (CHUNKS_FOR_A_THREAD * threads)
        size = min(max(share - share % LEAST_CHUNK, LEAST_CHUNK), CARD_BATCH["cuda"])
        yield from _as_they_finish(client.get_executor(pure=False), 4 * threads, job, _chunks(photos, size))


@contextmanager
def _cluster(address: str) -> Iterator[Any]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise ShiftsetError("embed.scheduler needs Dask. Install shiftset with its `dask` extra.") from error
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ShiftsetError(f"No Dask scheduler answers at {address}. Start it, or unset embed.scheduler.") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=120)
            yield client
        except (TimeoutError, KilledWorker) as error:
            raise ShiftsetError(f"The cluster at {address} has no working worker ({error}). Start one.") from error


def _chunks(photos: list[Photo], size: int) -> list[list[Photo]]:
    return [photos[start : start + size] for start in range(0, len(photos), size)]


def _as_they_finish(pool: Executor, at_once: int, job: Job, chunks: list[list[Photo]]) -> Generator[Result, None, None]:
    waiting = iter(chunks)
    running: set[Future[Result]] = set()
    while running := running | {pool.submit(embed_chunk, job, one) for one in islice(waiting, at_once - len(running))}:
        finished, running = wait(running, return_when=FIRST_COMPLETED)
        yield from (future.result() for future in finished)
