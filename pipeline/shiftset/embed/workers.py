"""Spreading photos over this machine's cores or a Dask cluster, a bounded number at a time."""

import threading
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice

import torch

from shiftset.core.console import say
from shiftset.core.errors import ShiftsetError
from shiftset.core.machine import cores
from shiftset.embed.cache import cache_key
from shiftset.embed.encoder import Encoder, embed_photos
from shiftset.embed.families import load_network
from shiftset.embed.hardware import one_thread
from shiftset.embed.job import Job, Photo, Result

Jobs = tuple[Job, ...]
Pool = tuple[Executor, int, int]  # the executor, its threads, and the photos in a chunk
MIN_CHUNK = 8
_loading = threading.Lock()


def embed_all(jobs: Jobs, photos: list[Photo], scheduler: str | None) -> Iterator[list[Result]]:
    """For each chunk of photos as it finishes, a result for each job."""
    with _cluster(scheduler) if scheduler else _threads(jobs) as (pool, threads, size):
        chunks = (photos[start : start + size] for start in range(0, len(photos), size))
        running: set[Future[list[Result]]] = set()
        while True:
            running |= {pool.submit(embed_chunk, jobs, chunk) for chunk in islice(chunks, 2 * threads - len(running))}
            if not running:
                return
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in finished)


def embed_chunk(jobs: Jobs, photos: list[Photo]) -> list[Result]:
    """One thread of torch for each worker: whole batches side by side beat one batch shared between cores."""
    torch.set_num_threads(1)
    with _loading:
        encoders = _encoders(jobs)
    return embed_photos(encoders, photos)


@lru_cache(maxsize=1)
def _encoders(jobs: Jobs) -> list[Encoder]:
    """All are loaded and checked before any embeds a photo."""
    if any(job.key != cache_key(job.spec) for job in jobs):
        raise ShiftsetError(
            "A worker has another version of shiftset, torch, torchvision, Pillow, timm or open_clip, and could give "
            "other features. Install the same versions there, and start it again."
        )
    return [Encoder(load_network(job.spec), job) for job in jobs]


@contextmanager
def _threads(jobs: Jobs) -> Iterator[Pool]:
    """Each thread decodes a batch and then embeds it, so one's decoding overlaps another's inference."""
    with one_thread():
        with _loading:
            encoders = _encoders(jobs)
        for encoder in encoders:
            say(f"Embedding with {encoder.name} on {encoder.device} in {str(encoder.dtype).removeprefix('torch.')}.")
        pool = ThreadPoolExecutor(cores())
        try:
            yield pool, cores(), max(MIN_CHUNK, *(encoder.batch for encoder in encoders))
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def _cluster(address: str) -> Iterator[Pool]:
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
            yield client.get_executor(pure=False), 2 * threads, 64
        except (TimeoutError, KilledWorker) as error:
            raise ShiftsetError(f"The cluster at {address} has no working worker ({error}). Start one.") from error
