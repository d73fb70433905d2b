"""Blocks, whose bytes are memoryviews."""

import contextlib
import importlib
import threading
from ctypes import c_void_p
from typing import TYPE_CHECKING, Any, Iterator, Optional

from ._handle import Handle
from ._library import c_string, check, check_value, lib, u32, u64, usize
from .records import Permission

if TYPE_CHECKING:
    from .heap import Heap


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
        self._protected = self._sent = False
        self._lock = threading.RLock()  # for changing the above, which can take a request
        super().__init__(c_void_p(address), heap)

    def _destroy(self) -> None:
        if self._held:
            self._release()
        elif not self._ref and not self._sent:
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
        """Its bytes, in place. Read-only if the heap or the block is."""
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

    def publish(self, name: str, *, expected: Optional[int] = None) -> int:
        """Shares it and gives it to a name, whose earlier block is freed.

        With `expected`, MismatchError unless the name has the block of that ref, or none for 0.
        """
        with self._leaving() as pointer:
            arguments = [self._heap._pointer, c_string(name), pointer]
            self._ref = check_value(lib.heapd_publish(*arguments) if expected is None
                                    else lib.heapd_publish_if(*arguments, u64(expected)))
            return self._ref

    def protect(self, permissions: Permission = Permission.READ) -> None:
        """Makes it read-only for everyone, or with Permission.WRITE writable again.

        BufferError while an array or a slice in this process could still write to it.
        """
        protected = not permissions & Permission.WRITE
        with self._pinned(), self._process.lock:
            self._check_not_stale()
            # Their pages will fault at a write.
            aliases = self._heap._blocks_at(self._pointer.value or 0, self._ref)
            for block in aliases:
                if protected and block._is_writable():
                    block._end_views("protect")
            check(lib.heapd_protect(self._heap._pointer, self._pointer, u32(permissions)))
            for block in aliases:
                block._protected = protected

    def resize(self, size: int) -> None:
        """As realloc. BufferError while an array or a slice still refers to its bytes."""
        new_size = usize(size)
        if new_size.value == 0:
            raise ValueError("a block cannot be empty; free it instead")
        with self._pinned(), self._lock:
            self._end_views("resize")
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
        return not self._protected and self._heap._is_writable(self._pointer.value or 0)

    def _end_views(self, purpose: str) -> None:
        self._release_views()
        if self._is_viewed():
            raise BufferError(f"cannot {purpose} a block while its bytes are in use")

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
