"""Heaps, and blocks whose bytes are memoryviews."""

import contextlib
import importlib
import threading
from ctypes import byref, c_size_t, c_uint64, c_void_p
from typing import Any, Iterator, Optional

from . import _structs
from ._handle import Handle
from ._library import (
    c_string, check, check_value, lib, new_array, new_pointer, optional_c_string, u64, usize,
)
from .records import Snapshot, SnapshotBlock
from .watch import Watch

# How any process finds a heap: the socket, and "USER/NAME".
Place = tuple[str, str]
E_BUFFER = -24


class Block(Handle):
    """A block of this client's, or a hold on anyone's.

    Closing it frees a private block, ends a hold, and leaves a shared block alone. Anyone may free
    a shared block, so one whose bytes are in use here is held too.
    """

    def __init__(self, heap: "Heap", address: int, size: int, held_ref: int = 0) -> None:
        self._heap = heap
        self._size = size
        self._ref = held_ref
        self._held = self._borrowed = held_ref != 0
        self._lock = threading.RLock()  # for changing the above, which can take a request
        super().__init__(c_void_p(address), heap)

    def _destroy(self) -> None:
        if self._held:
            self._release()
        elif not self._ref:
            check(lib.heapd_free(self._heap._pointer, self._pointer))

    @property
    def size(self) -> int:
        return self._size

    @property
    def ref(self) -> int:
        """Its name in every process, or 0 until it is shared."""
        return self._ref

    @property
    def view(self) -> memoryview:
        """Its bytes, in place. Read-only if the heap is."""
        with self._pinned(), self._lock:
            self._hold()
            return self._new_view(self._pointer.value or 0, self._size, self._is_writable())

    def __array__(self, dtype: Any = None, copy: Optional[bool] = None) -> Any:
        """For numpy.asarray: its bytes, in place."""
        numpy = importlib.import_module("numpy")
        return (numpy.array if copy else numpy.asarray)(self.view, dtype)

    def share(self) -> int:
        """Gives its ref, and lets it outlive this object and this client."""
        with self._pinned(), self._lock:
            if not self._ref:
                self._ref = check_value(lib.heapd_share(self._heap._pointer, self._pointer))
            if self._is_viewed():
                self._hold()
            return self._ref

    def publish(self, name: str) -> int:
        """Shares it and gives it to a name, whose earlier block is freed."""
        with self._leaving() as pointer:
            self._ref = check_value(lib.heapd_publish(self._heap._pointer, c_string(name), pointer))
            return self._ref

    def resize(self, size: int) -> None:
        """As realloc. BufferError while an array or a slice still refers to its bytes."""
        new_size = usize(size)
        if new_size.value == 0:
            raise ValueError("a block cannot be empty; free it instead")
        with self._pinned(), self._lock:
            self._release_views()
            if self._is_viewed():
                raise BufferError("cannot resize a block while its bytes are in use")
            if self._held and not self._borrowed:
                self._release()
            self._check_not_stale()
            address = check_value(lib.heapd_realloc(self._heap._pointer, self._pointer, new_size))
            self._pointer, self._size = c_void_p(address), new_size.value
            if self._ref:
                self._ref = check_value(lib.heapd_share(self._heap._pointer, self._pointer))

    def free(self) -> None:
        """Frees it, shared or not, and closes it."""
        with self._pinned():
            if self._ref:
                self._heap.free_ref(self._ref)
        self.close()

    @contextlib.contextmanager
    def _leaving(self) -> Iterator[c_void_p]:
        """For a call that gives the block away by its address."""
        with self._pinned(), self._lock:
            self._check_not_stale()
            if self._is_viewed():
                self.share()
            yield self._pointer

    def _is_writable(self) -> bool:
        return not self._heap.read_only

    def _is_viewed(self) -> bool:
        return self._lifelines > 0

    def _hold(self) -> None:
        if self._ref and not self._held:
            check(lib.heapd_hold(self._heap._pointer, u64(self._ref), None, None))
            self._held = True

    def _release(self) -> None:
        self._held = False
        check(lib.heapd_release(self._heap._pointer, u64(self._ref)))

    def _check_not_stale(self) -> None:
        """Someone else may have freed a shared block, and its address may be another's by now."""
        if self._ref:
            check(lib.heapd_ref_query(self._heap._pointer, u64(self._ref), None))


class Heap(Handle):
    """From Client.open. Closing it closes its blocks and watches."""

    def __init__(self, client: Handle, pointer: c_void_p, place: Place, read_only: bool) -> None:
        self._place = place
        self._read_only = bool(read_only)
        self._has_offered = False
        super().__init__(pointer, client)
        with self._process.lock:
            self._process.heaps.add(self)

    def _destroy(self) -> None:
        self._leave_offers()
        lib.heapd_close(self._pointer)

    def _leave_offers(self) -> None:
        with self._process.lock:
            has_offered, self._has_offered = self._has_offered, False
            if has_offered:
                lib.heapd_leave_offers(self._pointer)

    @property
    def read_only(self) -> bool:
        return self._read_only

    def alloc(self, size: int, *, zero: bool = False, alignment: int = 0) -> Block:
        length = usize(size)
        with self._pinned() as heap:
            if alignment:
                address = lib.heapd_aligned_alloc(heap, usize(alignment), length)
            elif zero:
                address = lib.heapd_calloc(heap, usize(1), length)
            else:
                address = lib.heapd_malloc(heap, length)
            block = Block(self, check_value(address), length.value)
            if alignment and zero:
                block.view[:] = bytes(length.value)
            return block

    def array(self, shape: Any, dtype: Any = float, *, zero: bool = True) -> Any:
        """A numpy array in the heap, which multiprocessing sends without a copy.

        It is freed when the last process that has it, or a slice of it, drops it or ends.
        """
        from . import _arrays  # numpy is needed only from here on

        return _arrays.new_array(self, shape, dtype, zero)

    def hold(self, ref: int) -> Block:
        """Pins a shared block: whoever frees it, its bytes stay until the hold is closed."""
        wanted, address, size = u64(ref), c_void_p(), c_size_t()
        with self._pinned() as heap:
            check(lib.heapd_hold(heap, wanted, byref(address), byref(size)))
            return Block(self, address.value or 0, size.value, wanted.value)

    def lookup(self, name: str) -> Block:
        """Holds the block that the name has now."""
        ref, address, size = c_uint64(), c_void_p(), c_size_t()
        with self._pinned() as heap:
            check(lib.heapd_lookup(heap, c_string(name), byref(ref), byref(address), byref(size)))
            return Block(self, address.value or 0, size.value, ref.value)

    def free_ref(self, ref: int) -> None:
        with self._pinned() as heap:
            check(lib.heapd_ref_free(heap, u64(ref)))

    def unpublish(self, name: str) -> None:
        with self._pinned() as heap:
            check(lib.heapd_unpublish(heap, c_string(name)))

    def names(self) -> dict[str, int]:
        """The ref that each name has."""
        with self._pinned() as heap:
            names = new_array(_structs.heapd_name_info, lib.heapd_list_names, heap)
        return {entry.name.decode(errors="replace"): entry.ref for entry in names}

    def watch(self, name: Optional[str] = None) -> Watch:
        """Watches one name, or all. Watch first, then look up."""
        with self._pinned() as heap:
            return Watch(new_pointer(lib.heapd_watch_names, heap, optional_c_string(name)), self)

    def snapshot(self) -> Snapshot:
        summary = _structs.heapd_snapshot_summary()
        code = E_BUFFER
        with self._pinned() as heap:
            while code == E_BUFFER:
                # With room to spare, because others may allocate between two tries.
                blocks = (_structs.heapd_snapshot_block * (summary.block_count * 9 // 8 + 1024))()
                code = lib.heapd_snapshot(heap, byref(summary), blocks, usize(len(blocks)))
            check(code)
        return _structs.to_record(Snapshot, summary, blocks=[
            SnapshotBlock(b.offset, b.size, b.ref, b.requested, b.owner, b.holders, b.state,
                          b.flags)
            for b in blocks[:summary.block_count]])

    def validate(self) -> None:
        with self._pinned() as heap:
            check(lib.heapd_validate(heap))

    def trim(self) -> None:
        with self._pinned() as heap:
            check(lib.heapd_trim(heap))
