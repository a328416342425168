"""Running encoders on this machine's cores, its card or a Dask cluster, a bounded number of photos at a time."""

import shutil
import sys
import threading
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from functools import lru_cache
from itertools import islice
from math import prod

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from shiftset.encoders.cache import cache_key
from shiftset.encoders.catalogue import load_network
from shiftset.encoders.hardware import pick_device
from shiftset.encoders.preprocessing import Decoded, decode_photos
from shiftset.encoders.runtime import Check, Runner, made_up_pictures, not_finite, one_thread
from shiftset.encoders.spec import JUDGE, Chunk, Job, Photo, Result
from shiftset.encoders.towers import ImageModel
from shiftset.io.console import say
from shiftset.io.errors import ShiftsetError
from shiftset.io.machine import cores, keep_freed_memory
from shiftset.schema.features import Arrays

HALF_PRECISION = ("surround", "texture", "attention")  # the fields that are stored in float16
CARD_BATCH = {"cuda": 256, "mps": 64}  # below 256 photos, an H100 waits for Python to launch its kernels


PIECE = 32  # photos that a process decodes at a time; few, so that large photos keep every core busy too
PIECES_HELD = 3  # by each process: two that it has prefetched, and one that it is handing over


Jobs = tuple[Job, ...]
LEAST_CHUNK = 8  # photos; a whole number of every network's batches on a CPU
CHUNKS_FOR_A_THREAD = 4  # of a cluster, at least, so that its workers finish at about the same time
_loading = threading.Lock()


class RunningEncoder:
    def __init__(self, network: ImageModel, job: Job, batch: int | None = None) -> None:
        self.name = job.spec.model
        self.framing = network.framing
        self.is_judge = job.spec.family == JUDGE
        self.device = pick_device(job.device)
        self.batch = batch or CARD_BATCH.get(self.device.type, network.cpu_batch)
        pictures = made_up_pictures()
        trial = Check(self.framing.stack(pictures), lambda: network.reference(pictures, job.prompts))
        self.runner = Runner(self.name, network.tower(job.prompts), self.device, job.spec.precision, self.batch, trial)

    def __call__(self, pixels: Tensor) -> Arrays:
        """The features of (photos, height, width, 3) uint8."""
        fields = self.runner(pixels)
        if not_finite(fields).any():
            raise ShiftsetError(
                f"{self.name} gives values that are not finite, even in float32, so its weights are probably damaged. "
                "Get them again, or choose another model."
            )
        return {name: (rows.half() if name in HALF_PRECISION else rows).numpy() for name, rows in fields.items()}


def decode_for(encoders: Mapping[int, RunningEncoder], photos: list[Photo]) -> Decoded:
    judges_framing = next((encoder.framing for encoder in encoders.values() if encoder.is_judge), None)
    return decode_photos(photos, [encoder.framing for encoder in encoders.values()], judges_framing)


def embed_decoded(encoders: Mapping[int, RunningEncoder], decoded: Decoded) -> Result:
    """Run each encoder, given by its job's place. The judge's store also takes the training images."""
    features = {}
    for place, encoder in encoders.items() if decoded.hashes else ():
        features[place] = encoder(decoded.inputs[encoder.framing])
        if encoder.is_judge and decoded.thumbnails is not None:
            features[place]["pixels"] = decoded.thumbnails.numpy()
    return Result(decoded.hashes, decoded.problems, features)


def decoding_processes(encoders: Mapping[int, RunningEncoder]) -> int:
    """One for each core, or as many as shared memory has room for: a container may have only 64 MB.

    None outside Linux, where a new process would run the user's own script again.
    """
    if sys.platform != "linux":
        return 0
    photo_bytes = sum(3 * prod(framing.size) for framing in {encoder.framing for encoder in encoders.values()})
    room = shutil.disk_usage("/dev/shm").free // 2
    return min(cores(), room // (PIECES_HELD * PIECE * photo_bytes))


def batches_on_card(encoders: Mapping[int, RunningEncoder], chunk: Chunk, processes: int) -> Iterator[Decoded]:
    """The chunk's photos in order, in whole batches whose inputs are on the encoders' device."""
    pieces = _Pieces(encoders, chunk.split(PIECE))
    first = next(iter(encoders.values()))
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
    def __init__(self, encoders: Mapping[int, RunningEncoder], pieces: list[Chunk]) -> None:
        self.encoders = encoders
        self.pieces = pieces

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


def embed_all(jobs: Jobs, chunks: list[Chunk], scheduler: str | None) -> Generator[Result, None, None]:
    """The results for a few photos at a time, as they finish."""
    return _on_cluster(jobs, chunks, scheduler) if scheduler else _on_this_machine(jobs, chunks)


def embed_chunk(jobs: Jobs, chunk: Chunk) -> Result:
    """A worker's task, on one thread: whole batches side by side beat one batch that is shared between cores."""
    torch.set_num_threads(1)
    encoders = _encoders_of(jobs, chunk)
    return embed_decoded(encoders, decode_for(encoders, chunk.photos))


def _encoders_of(jobs: Jobs, chunk: Chunk | None = None) -> dict[int, RunningEncoder]:
    with _loading:
        return {place: encoder for place, encoder in enumerate(_encoders(jobs)) if not chunk or place in chunk.jobs}


@lru_cache(maxsize=1)
def _encoders(jobs: Jobs) -> list[RunningEncoder]:
    """All are loaded and checked before any embeds a photo."""
    if any(job.key != cache_key(job.spec) for job in jobs):
        raise ShiftsetError(
            "A worker has another version of shiftset, torch, torchvision, OpenVINO, Pillow, timm or open_clip, and "
            "could give other features. Install the same versions there, and start it again."
        )
    return [RunningEncoder(load_network(job.spec), job) for job in jobs]


def _on_this_machine(jobs: Jobs, chunks: list[Chunk]) -> Generator[Result, None, None]:
    encoders = _encoders_of(jobs)
    for encoder in encoders.values():
        say(f"Embedding with {encoder.name} on {encoder.device}, by {encoder.runner.runtime}.")
    processes = decoding_processes(encoders) if encoders[0].device.type == "cuda" else 0
    with one_thread():
        if processes:
            for chunk in chunks:
                needed = _encoders_of(jobs, chunk)
                yield from (embed_decoded(needed, decoded) for decoded in batches_on_card(needed, chunk, processes))
            return
        size = max(LEAST_CHUNK, *(encoder.batch for encoder in encoders.values()))
        pool = ThreadPoolExecutor(cores())
        try:
            yield from _as_they_finish(
                pool, 2 * cores(), jobs, [part for chunk in chunks for part in chunk.split(size)]
            )
        finally:
            pool.shutdown(cancel_futures=True)


def _on_cluster(jobs: Jobs, chunks: list[Chunk], address: str) -> Generator[Result, None, None]:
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
            threads = sum(client.nthreads().values())
            say(f"Embedding on {threads} threads of the Dask cluster at {address}.")
            share = sum(len(chunk.photos) for chunk in chunks) // (CHUNKS_FOR_A_THREAD * threads)
            size = min(max(share - share % LEAST_CHUNK, LEAST_CHUNK), CARD_BATCH["cuda"])
            parts = [part for chunk in chunks for part in chunk.split(size)]
            yield from _as_they_finish(client.get_executor(pure=False), 4 * threads, jobs, parts)
        except (TimeoutError, KilledWorker) as error:
            raise ShiftsetError(f"The cluster at {address} has no working worker ({error}). Start one.") from error


def _as_they_finish(pool: Executor, at_once: int, jobs: Jobs, chunks: list[Chunk]) -> Generator[Result, None, None]:
    waiting = iter(chunks)
    running: set[Future[Result]] = set()
    while running := running | {pool.submit(embed_chunk, jobs, one) for one in islice(waiting, at_once - len(running))}:
        finished, running = wait(running, return_when=FIRST_COMPLETED)
        yield from (future.result() for future in finished)
