"""Two requests to Linux about memory. Elsewhere they do nothing, and neither changes any value."""

import ctypes
import mmap
import platform
import sys

import torch

_MADV_PAGEOUT, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = 21, -1, -3


def page_out(tensor: torch.Tensor) -> None:
    """What was read of a mapped file otherwise stays in memory until all of it is closed."""
    if sys.platform == "linux":
        start = tensor.data_ptr() // mmap.PAGESIZE * mmap.PAGESIZE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(tensor.nbytes), _MADV_PAGEOUT)


def reuse_freed_memory() -> None:
    """glibc gives each layer's activations back to the system, and fetching them anew is slow."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**28)
