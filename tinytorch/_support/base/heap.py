"""Memory that the process has freed, and that its allocator still keeps."""

import ctypes
import platform


def trim() -> None:
    """Give it back to the system. Only glibc has to be asked."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
