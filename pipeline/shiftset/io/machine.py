"""How much of this machine to use."""

import ctypes
import gc
import os
import platform
from collections.abc import Callable

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # glibc's numbers for these settings of malloc

releases: set[Callable[[], None]] = set()  # each lets go of something large that a module now keeps for its next use


def cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. Mapping them anew for each batch or photo takes a tenth of the time."""
    if platform.libc_ver()[0] == "glibc":
        set_option = ctypes.CDLL(None).mallopt
        set_option(M_MMAP_THRESHOLD, 32 * 2**20)  # the most that every glibc allows
        set_option(M_TRIM_THRESHOLD, 2**30)


def free_memory() -> None:
    """Between stages that share a process, so that its peak is that of the largest one."""
    if releases:
        while releases:
            releases.pop()()
        gc.collect()  # networks refer to themselves
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
