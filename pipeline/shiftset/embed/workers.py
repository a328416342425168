"""Spreading photos over this machine's cores or a Dask cluster, a bounded number at a time."""

from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice

import torch

from shiftset.core.console import say
from shiftset.core.errors import ShiftsetError
from shiftset.core.machine import cores
from shiftset.embed.encoder import embed_chunk, encoder_for
from shiftset.embed.job import Job, Photo, Result

Pool = tuple[Executor, int, int]  # the executor, its threads, and the photos in a chunk


def embed_all(job: Job, photos: list[Photo], scheduler: str | None) -> Iterator[Result]:
    """Results in the order that they finish."""
    with _cluster(scheduler) if scheduler else _threads(job) as (pool, threads, size):
        chunks = (photos[start : start + size] for start in range(0, len(photos), size))
        running: set[Future[Result]] = set()
        while True:
            running |= {pool.submit(embed_chunk, job, chunk) for chunk in islice(chunks, 2 * threads - len(running))}
            if not running:
                return
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in finished)


@contextmanager
def _threads(job: Job) -> Iterator[Pool]:
    """Each thread decodes a batch and then embeds it, so one's decoding overlaps another's inference."""
    encoder, torch_threads = encoder_for(job), torch.get_num_threads()
    say(f"Embedding on {encoder.device} in {str(encoder.dtype).removeprefix('torch.')}.")
    pool = ThreadPoolExecutor(cores())
    try:
        yield pool, cores(), encoder.batch
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(torch_threads)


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
