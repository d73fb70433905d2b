"""Heaps."""

from ctypes import byref, c_size_t, c_uint64, c_void_p, sizeof
from typing import Any, Optional, Union

from . import _structs
from ._handle import Handle
from ._library import (
    PathLike, buffer_address, c_string, check, check_value, flag_bits, lib, new_array, new_pointer,
    optional_c_string, u32, u64, usize,
)
from .block import Block
from .queue import Queue
from .records import BlockInfo, Permission, Snapshot, SnapshotBlock, Swept, WhenFull
from .watch import Watch

# How any process finds a heap: the socket, and "USER/NAME".
Place = tuple[str, str]
E_BUFFER = -24
READ_ONLY = 1 << 2
COMMON = 1 << 6


class Heap(Handle):
    """From Client.open. Closing it closes its blocks and watches."""

    def __init__(self, client: Handle, pointer: c_void_p, place: Place) -> None:
        properties = _structs.heapd_properties.from_address(lib.heapd_get_properties(pointer))
        self._place = place
        self._read_only = bool(properties.flags & READ_ONLY)
        self._common = bool(properties.flags & COMMON)
        self._addresses = range(properties.base, properties.base + properties.reserved)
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

    @property
    def common(self) -> bool:
        return self._common

    def _is_writable(self, address: int) -> bool:
        """A protected block is reached through a second, read-only mapping."""
        return not self._read_only and address in self._addresses

    def _blocks_at(self, address: int, ref: int) -> list[Block]:
        """The objects in this process that stand for one block, or still have views of it."""
        return [block for heap in list(self._process.heaps) if heap._addresses == self._addresses
                for block in list(heap._children) if isinstance(block, Block) and block._pins
                and (block._pointer.value == address or 0 != ref == block._ref)]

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

    def query(self, memory: object) -> BlockInfo:
        """Describes the block in which a view, a slice or an array starts, or an address lies."""
        found = _structs.heapd_block()
        with self._pinned() as heap:
            if isinstance(memory, Block):
                memory = memory._pointer.value
            address = memory if isinstance(memory, int) else buffer_address(memory)
            check(lib.heapd_query(heap, usize(address), byref(found)))
        return _structs.to_record(BlockInfo, found, permissions=Permission(found.permissions))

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

    def queue(self, name: str, *, capacity: int = 0, when_full: Optional[WhenFull] = None) -> Queue:
        """Opens a queue, and makes it if need be. ExistsError if it has other options."""
        options = _structs.heapd_queue_options(
            sizeof(_structs.heapd_queue_options), u32(capacity), u32(when_full or 0))
        with self._pinned() as heap:
            pointer = new_pointer(lib.heapd_queue_open, heap, c_string(name), byref(options))
            return Queue(self, pointer)

    def remove_queue(self, name: str) -> None:
        """Removes a queue with its subscribers and messages."""
        with self._pinned() as heap:
            check(lib.heapd_queue_remove(heap, c_string(name)))

    def remove_subscriber(self, queue: str, subscriber: Union[str, int]) -> None:
        """By its name, or by its id in Client.queues."""
        name, number = ((c_string(subscriber), 0) if isinstance(subscriber, str)
                        else (None, subscriber))
        with self._pinned() as heap:
            check(lib.heapd_subscriber_remove(heap, c_string(queue), name, u32(number)))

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

    def save(self, path: PathLike) -> None:
        """Writes its blocks and names to a file, for Client.load."""
        with self._pinned() as heap:
            check(lib.heapd_save_heap(heap, c_string(path)))

    def sweep(self, age: float = 0, *, force: bool = False, dry_run: bool = False) -> Swept:
        """Frees the orphans whose creators ended `age` seconds ago. Names need `force`."""
        blocks, size = c_uint64(), c_uint64()
        with self._pinned() as heap:
            check(lib.heapd_sweep_with(heap, u64(round(age * 1000)), flag_bits(force, dry_run),
                                       byref(blocks), byref(size)))
        return Swept(blocks.value, size.value)

    def validate(self) -> None:
        with self._pinned() as heap:
            check(lib.heapd_validate(heap))

    def trim(self) -> None:
        with self._pinned() as heap:
            check(lib.heapd_trim(heap))
