"""Configuring glibc's allocator in the processes that gcnsearch starts."""

import ctypes
import platform

_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4


def retain_freed_memory() -> None:
    """Stop glibc from returning freed activations to the kernel: the page faults cost a fifth of each step.

    Call it only from a command or a worker, never from the Python API. It cannot be undone: glibc does not
    report the previous values, and `mallopt` disables its dynamic thresholds for the life of the process.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        ctypes.CDLL(None).mallopt(_M_MMAP_MAX, 0)
