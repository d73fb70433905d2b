"""numpy arrays in a heap, which multiprocessing sends by ref.

An array starts as a private block. Sending it makes an offer, which the receiver claims. From the
first offer on the block is freed but held, so the daemon ends it with its last user, however that
one ends. Offers that are still on their way end with a sender that is killed, and are left for the
receiver by one that closes the heap or exits while its parent lives.

Only multiprocessing's pickler is told of this. The pickle module copies, as a file needs.
"""

import ctypes
import importlib
import math
import multiprocessing
import multiprocessing.util
import operator
import weakref
from ctypes import byref, c_size_t, c_uint64, c_void_p
from multiprocessing.reduction import ForkingPickler
from typing import Any

from ._handle import new_lifeline
from ._library import brief, check, check_value, lib, usize
from ._process import Process
from .client import connect
from .errors import ClosedError, DeniedError, StaleError
from .heap import Heap, Place

numpy = importlib.import_module("numpy")

# Up to here, clearing pages that are in use is cheaper than faulting in new ones.
MAX_CLEARED = 64 << 20
# After a queue's thread has sent what it had, which multiprocessing waits for at -5.
EXIT_PRIORITY = -100
IS_READ_ONLY = operator.attrgetter("_read_only")


class Claim:
    """This process's part in one block. It is no Handle, since a small array must be cheap."""

    __slots__ = ("heap", "address", "ref", "forks_before")

    def __init__(self, heap: Heap, address: int, ref: int) -> None:
        """Takes over a pin of the heap. The ref is 0 while the block is private."""
        self.heap, self.address, self.ref = heap, address, ref
        with heap._process.lock:
            heap._process.views += 1
            self.forks_before = heap._process.forks

    def offer(self) -> int:
        self.heap._has_offered = True
        self.ref = check_value(brief.heapd_offer(self.heap._pointer, c_void_p(self.address)))
        return self.ref

    def __call__(self, lifeline: "weakref.ref[object]") -> None:
        """Its last array has gone."""
        lifelines.pop(id(lifeline), None)
        process = self.heap._process
        if process is Process.current:
            with process.lock:
                process.views -= 1
            process.release_after_children(self.forks_before, self.end)

    def end(self) -> None:
        if self.ref:
            brief.heapd_release_soon(self.heap._pointer, c_uint64(self.ref))
        else:
            lib.heapd_free(self.heap._pointer, c_void_p(self.address))
        self.heap._unpin_quietly()


class Memory:
    """The base of every array in one block."""

    __slots__ = ("claim", "lifeline", "__array_interface__")

    def __init__(self, claim: Claim, size: int) -> None:
        self.claim = claim
        self.lifeline = new_lifeline()
        read_only = not claim.heap._is_writable(claim.address)
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,),
                                    "data": (claim.address, read_only)}
        reference = weakref.ref(self.lifeline, claim)
        lifelines[id(reference)] = reference


# A weak reference calls back only if it is still alive itself.
lifelines: dict[int, "weakref.ref[object]"] = {}


def new_array(heap: Heap, shape: Any, dtype: Any, zero: bool) -> Any:
    dtype = numpy.dtype(dtype)
    lengths = tuple(map(operator.index, shape if hasattr(shape, "__iter__") else [shape]))
    if dtype.hasobject:
        raise TypeError("Python objects mean nothing in another process; choose another dtype")
    if min(lengths, default=0) < 0:
        raise ValueError(f"the shape {lengths} has a negative length")
    size = max(math.prod(lengths) * dtype.itemsize, 1)
    pointer = heap._pin()
    try:
        address = check_value(
            lib.heapd_calloc(pointer, c_size_t(1), usize(size)) if zero and size > MAX_CLEARED
            else lib.heapd_malloc(pointer, usize(size)))
    except BaseException:
        heap._unpin_quietly()
        raise
    memory = Memory(Claim(heap, address, 0), size)
    if heap.common:
        # There a block outlives its creator, unless it has been offered.
        claim_in(heap, memory.claim.offer())
    if zero and size <= MAX_CLEARED:
        ctypes.memset(address, 0, size)
    return numpy.ndarray(lengths, dtype, numpy.asarray(memory))


def keep_open_in_worker(heap: Heap) -> None:
    """Spares the next task a connection, and keeps a temporary heap until results are received."""
    kept = Process.current.kept_heaps
    if multiprocessing.parent_process() is not None and not heap.closed:
        if kept.get(heap._place, (None,))[0] is not heap:
            kept[heap._place] = (heap, heap._new_lifeline())


def pack(array: Any) -> Any:
    memory = array.base
    while isinstance(memory, numpy.ndarray):
        memory = memory.base
    # A forked child has no hold of its own on an array that it inherited.
    if not isinstance(memory, Memory) or memory.claim.heap._process is not Process.current:
        return reduce_otherwise(array)
    claim, dtype = memory.claim, array.dtype
    address, read_only = array.__array_interface__["data"]
    keep_open_in_worker(claim.heap)
    return unpack, (claim.heap._place, claim.offer(), address - claim.address if array.size else 0,
                    array.shape, array.strides, dtype.str if dtype.isbuiltin == 1 else dtype,
                    read_only)


def claim_in(heap: Heap, ref: int) -> Memory:
    address, size = c_void_p(), c_size_t()
    pointer = heap._pin()
    try:
        check(brief.heapd_claim(pointer, c_uint64(ref), byref(address), byref(size)))
    except BaseException:
        heap._unpin_quietly()
        raise
    return Memory(Claim(heap, address.value or 0, ref), size.value)


def claim_at(place: Place, ref: int) -> Memory:
    """Uses a handle that this process has open, if there is one."""
    with Process.current.lock:
        heaps = [heap for heap in Process.current.heaps if heap._place == place]
    for heap in sorted(heaps, key=IS_READ_ONLY):
        try:
            return claim_in(heap, ref)
        except (ClosedError, StaleError):
            continue  # The name may have gone to another heap since this one was opened.

    socket_path, path = place
    client = connect(socket_path)
    try:
        heap = client.open(path)
    except DeniedError:
        heap = client.open(path, read_only=True)
    keep_open_in_worker(heap)
    return claim_in(heap, ref)


def unpack(place: Place, ref: int, offset: int, shape: tuple[int, ...], strides: tuple[int, ...],
           dtype: Any, read_only: bool) -> Any:
    array = numpy.ndarray(shape, dtype, numpy.asarray(claim_at(place, ref)), offset, strides)
    if read_only:
        array.flags.writeable = False
    return array


def leave_offers_to_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent is not None and parent.is_alive():
        with Process.current.lock:
            for heap in list(Process.current.heaps):
                heap._leave_offers()


def leave_offers_at_exit(_module: object = None) -> None:
    multiprocessing.util.Finalize(None, leave_offers_to_parent, exitpriority=EXIT_PRIORITY)


reduce_otherwise = getattr(ForkingPickler, "_extra_reducers").get(
    numpy.ndarray, numpy.ndarray.__reduce__)
ForkingPickler.register(numpy.ndarray, pack)
leave_offers_at_exit()
# A new process of multiprocessing drops the finalizers that it inherited.
multiprocessing.util.register_after_fork(leave_offers_at_exit, leave_offers_at_exit)
