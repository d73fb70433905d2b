"""Loads libheapd, and checks what goes into its calls and what comes out.

Arguments are given as ctypes values, so that only results need declaring. ctypes would cut an
integer or a string short without a word, so they all pass through the functions here.
"""

import contextlib
import ctypes
import math
import mmap
import operator
import os
import time
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any, Callable, Iterator, Optional, TypeVar, Union

from ._patience import patience
from .errors import BY_CODE, Error, TimedOutError

Result = TypeVar("Result")
PathLike = Union[str, "os.PathLike[str]"]
Data = Union[bytes, bytearray, memoryview]

SONAME = "libheapd.so.0"
PYBUF_STRIDES = 0x18
WAIT_SLICE_MS = 100
RETRY_SECONDS = 0.002
# What a working daemon gets beyond a timeout, so that even one of 0 is answered.
GRACE_SECONDS = 1.0


def load() -> ctypes.CDLL:
    package = Path(__file__).resolve().parent
    top = package / "../../.."  # PREFIX/lib once this is installed, and the top of the tree before
    chosen = os.environ.get("HEAPD_LIBRARY")
    places = [chosen] if chosen else [
        str(package / SONAME), str(top / SONAME), SONAME, str(top / "build/lib" / SONAME)]
    failures = []
    for place in places:
        try:
            return ctypes.CDLL(place)
        except OSError as failure:
            failures.append(str(failure))
    raise ImportError("cannot load libheapd; install it, or put its path in HEAPD_LIBRARY:\n"
                      + "\n".join(failures))


lib = load()
# The same library, for a request so brief that handing the GIL to another thread and back would
# take longer. A long wait lets other threads run whenever it asks whether to give up.
brief = ctypes.PyDLL(lib._name)
brief.heapd_offer.restype = c_uint64
for restype, functions in [
    (c_char_p, "last_message error_name"),
    (c_void_p, "malloc calloc realloc aligned_alloc get_properties checkpoint_identity"),
    (c_uint64, "share publish publish_if subscriber_dropped rewind_bytes"),
    (c_size_t, "rewind_count"),
    (None, "queue_close subscriber_close"),
    (None, "disconnect close watch_close space_close checkpoint_free rewind_free"),
]:
    for function in functions.split():
        getattr(lib, "heapd_" + function).restype = restype


def refusal(code: int) -> Error:
    message = lib.heapd_last_message().decode(errors="replace")
    return BY_CODE.get(code, Error)(message, lib.heapd_error_name(code).decode())


def check(code: int) -> None:
    patience.raise_pending()
    if code < 0:
        raise refusal(code)


def check_value(value: Optional[int]) -> int:
    """For calls that give a pointer or a ref."""
    patience.raise_pending()
    if not value:
        raise refusal(lib.heapd_last_error())
    return value


def new_pointer(function: Any, *arguments: object) -> c_void_p:
    """For calls whose last argument receives a handle."""
    pointer = c_void_p()
    check(function(*arguments, byref(pointer)))
    return pointer


@contextlib.contextmanager
def listed(kind: Any, function: Any, *arguments: object) -> Iterator[Any]:
    """For calls whose last two arguments receive an array to free, and its length."""
    pointer, count = c_void_p(), c_size_t()
    check(function(*arguments, byref(pointer), byref(count)))
    try:
        yield (kind * count.value).from_address(pointer.value or 0)
    finally:
        ctypes.CDLL(None).free(pointer)


def new_array(kind: Any, function: Any, *arguments: object) -> Any:
    """A copy of such an array, for structs that do not point into it."""
    with listed(kind, function, *arguments) as array:
        return type(array).from_buffer_copy(array)


def unsigned(number: int, bits: int) -> int:
    number = operator.index(number)
    if not 0 <= number < 1 << bits:
        raise OverflowError(f"{number} does not fit in {bits} unsigned bits")
    return number


def u32(number: int) -> c_uint32:
    return c_uint32(unsigned(number, 32))


def u64(number: int) -> c_uint64:
    return c_uint64(unsigned(number, 64))


def usize(number: int) -> c_size_t:
    return c_size_t(unsigned(number, 8 * ctypes.sizeof(c_size_t)))


def c_string(name: PathLike) -> bytes:
    encoded = os.fsencode(name)
    if b"\0" in encoded:
        raise ValueError(f"{name!r} has a NUL in it")
    return encoded


def optional_c_string(name: Optional[PathLike]) -> Optional[bytes]:
    return None if name is None else c_string(name)


def data_bytes(data: Data) -> bytes:
    """Unlike bytes(), refuses an integer."""
    return data if type(data) is bytes else memoryview(data).tobytes()


def buffer_address(memory: object) -> int:
    """Where a buffer's first item lies. Unlike ctypes' own ways, it takes a read-only one."""
    buffer = (c_void_p * 16)()  # room for a Py_buffer, which starts with the address
    ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(memory), buffer, PYBUF_STRIDES)
    address = buffer[0] or 0
    ctypes.pythonapi.PyBuffer_Release(buffer)
    return int(address)


def flag_bits(*flags: bool) -> int:
    """The first flag is bit 0."""
    return sum(1 << bit for bit, flag in enumerate(flags) if flag)


def wait(attempt: Callable[[c_int], Result], timeout: Optional[float]) -> Result:
    """Waits in slices, so that Ctrl-C and a close by another thread end the wait."""
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    outer, patience.deadline = patience.deadline, deadline + GRACE_SECONDS
    try:
        while (left := deadline - time.monotonic()) * 1000 > WAIT_SLICE_MS:
            with contextlib.suppress(TimedOutError):
                return attempt(c_int(WAIT_SLICE_MS))
        return attempt(c_int(math.ceil(max(left, 0) * 1000)))
    finally:
        patience.deadline = outer


async def wait_async(attempt: Callable[[], Result],
                     fileno: Optional[Callable[[], int]] = None) -> Result:
    """Repeats an attempt that never waits: when the descriptor is readable, or else often."""
    import asyncio  # It takes longer to import than all of this package.

    loop = asyncio.get_running_loop()
    while True:
        with contextlib.suppress(TimedOutError):
            return attempt()
        if fileno is None:
            await asyncio.sleep(RETRY_SECONDS)
            continue
        # A loop has one reader for each descriptor, and other tasks may wait here too.
        descriptor = os.dup(fileno())
        woken = asyncio.Event()
        timer = loop.call_later(WAIT_SLICE_MS / 1000, woken.set)  # to notice a close
        try:
            loop.add_reader(descriptor, woken.set)
            await woken.wait()
        finally:
            timer.cancel()
            loop.remove_reader(descriptor)
            os.close(descriptor)


def read_guest(function: Any, source: c_void_p, address: int, size: int) -> bytes:
    """For heapd_read and its kin."""
    length = unsigned(size, 32)
    # Unlike a ctypes array, a mapping costs nothing until it is written: a refusal is quick.
    pages: Union[mmap.mmap, bytearray] = (
        mmap.mmap(-1, length, mmap.MAP_PRIVATE) if length > 1 << 20 else bytearray(length + 1))
    check(function(source, u32(address), byref(ctypes.c_char.from_buffer(pages)), c_size_t(length)))
    return bytes(memoryview(pages)[:length])
