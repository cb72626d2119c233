"""The Windows console."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
lazy import ctypes

_STD_INPUT_HANDLE = -10
_ENABLE_QUICK_EDIT_MODE = 0x40
_ENABLE_EXTENDED_FLAGS = 0x80


@contextmanager
def disable_quick_edit() -> Iterator[None]:
    """Disable QuickEdit, in which a click in the console blocks every write to it. No effect on other platforms."""
    if sys.platform == "win32":
        kernel, mode = ctypes.WinDLL("kernel32"), ctypes.c_ulong()
        kernel.GetStdHandle.restype = ctypes.c_void_p
        handle = ctypes.c_void_p(kernel.GetStdHandle(_STD_INPUT_HANDLE))
        if kernel.GetConsoleMode(handle, ctypes.byref(mode)):
            kernel.SetConsoleMode(handle, mode.value & ~_ENABLE_QUICK_EDIT_MODE | _ENABLE_EXTENDED_FLAGS)
            try:
                yield
            finally:
                kernel.SetConsoleMode(handle, mode.value)
            return
    yield
