"""Settings of the whole process. The command line owns its process; the library changes none of them."""

import ctypes
import logging
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process(keep_freed_memory: bool = True) -> None:
    """Call this before torch computes anything. A variable that the user has set is left alone."""
    # For a model with only a `.bin`, such as DeBERTa-v3, each process would ask the hub to convert it.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "true")
    # oneDNN keeps a kernel for each of the last 1,024 shapes, GELU's among them. Nearly every batch of texts has a new
    # shape, and the kept kernels cut the heap's free space into gigabytes of pieces too small for a tensor.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "24")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "24")
    # On import it advises trusting remote code, for a kernel that is never used here.
    logging.getLogger("bitsandbytes.backends.cpu").setLevel(logging.ERROR)
    # Else glibc returns each batch's tensors to the system, and the next batch faults them in page by page.
    if keep_freed_memory and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for size in (32 << 20, 256 << 20):  # older releases refuse the second
            libc.mallopt(_M_MMAP_THRESHOLD, size)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
