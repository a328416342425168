"""Spreading photos over this machine's cores, its card or a Dask cluster, a bounded number at a time."""

import threading
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from functools import lru_cache
from itertools import islice

import torch

from shiftset.core.console import say
from shiftset.core.errors import ShiftsetError
from shiftset.core.machine import cores
from shiftset.embed.cache import cache_key
from shiftset.embed.encoder import CARD_BATCH, Encoder, decode_for, embed_decoded
from shiftset.embed.families import load_network
from shiftset.embed.feed import batches_on_card, decoding_processes
from shiftset.embed.job import Chunk, Job, Result
from shiftset.runtime.precision import one_thread

Jobs = tuple[Job, ...]
LEAST_CHUNK = 8  # photos; a whole number of every network's batches on a CPU
CHUNKS_FOR_A_THREAD = 4  # of a cluster, at least, so that its workers finish at about the same time
_loading = threading.Lock()


def embed_all(jobs: Jobs, chunks: list[Chunk], scheduler: str | None) -> Generator[Result, None, None]:
    """The results for a few photos at a time, as they finish."""
    return _on_cluster(jobs, chunks, scheduler) if scheduler else _on_this_machine(jobs, chunks)


def embed_chunk(jobs: Jobs, chunk: Chunk) -> Result:
    """A worker's task, on one thread: whole batches side by side beat one batch that is shared between cores."""
    torch.set_num_threads(1)
    encoders = _encoders_of(jobs, chunk)
    return embed_decoded(encoders, decode_for(encoders, chunk.photos))


def _encoders_of(jobs: Jobs, chunk: Chunk | None = None) -> dict[int, Encoder]:
    with _loading:
        return {place: encoder for place, encoder in enumerate(_encoders(jobs)) if not chunk or place in chunk.jobs}


@lru_cache(maxsize=1)
def _encoders(jobs: Jobs) -> list[Encoder]:
    """All are loaded and checked before any embeds a photo."""
    if any(job.key != cache_key(job.spec) for job in jobs):
        raise ShiftsetError(
            "A worker has another version of shiftset, torch, torchvision, OpenVINO, Pillow, timm or open_clip, and "
            "could give other features. Install the same versions there, and start it again."
        )
    return [Encoder(load_network(job.spec), job) for job in jobs]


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
