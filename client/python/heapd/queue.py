"""Queues of blocks, and their subscribers. docs/queues.md has the rules."""

from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from typing import TYPE_CHECKING, Any, AsyncIterator, Generator, Iterator, Optional, Union

from ._handle import Handle
from ._library import (
    Data, check, data_bytes, lib, new_pointer, optional_c_string, wait, wait_async,
)
from .block import Block
from .errors import EndedError

if TYPE_CHECKING:
    from .heap import Heap


class Queue(Handle):
    """From Heap.queue. Closing it closes its subscribers; the queue itself stays."""

    def __init__(self, heap: "Heap", pointer: c_void_p) -> None:
        self._heap = heap
        super().__init__(pointer, heap)

    def _destroy(self) -> None:
        lib.heapd_queue_close(self._pointer)

    def send(self, message: Union[Block, Data], timeout: Optional[float] = None) -> None:
        """Gives a block to the queue and closes it, or sends a copy of some bytes."""
        block = self._block_of(message)
        wait(lambda slice_ms: self._send(block, slice_ms), timeout)

    async def send_async(self, message: Union[Block, Data]) -> None:
        """As send, and other tasks run while the queue is full."""
        block = self._block_of(message)
        await wait_async(lambda: self._send(block, c_int(0)))

    def subscribe(self, name: Optional[str] = None) -> "Subscriber":
        """From the next message on. A name keeps its place after the subscriber has gone."""
        with self._pinned() as queue:
            pointer = new_pointer(lib.heapd_subscribe, queue, optional_c_string(name))
            return Subscriber(self, pointer)

    def _block_of(self, message: Union[Block, Data]) -> Block:
        if isinstance(message, Block):
            return message
        data = data_bytes(message)
        with self._pinned():
            block = self._heap.alloc(len(data))
        block.view[:] = data
        return block

    def _send(self, block: Block, timeout_ms: c_int) -> None:
        with self._pinned() as queue, block._leaving() as pointer:
            code = lib.heapd_send(queue, pointer, timeout_ms)
            if code == 0:
                block._sent = True
                block.close()
        check(code)


class Message(Block):
    """A held block whose release nobody waits for."""

    def _release(self) -> None:
        self._held = False
        check(lib.heapd_release_soon(self._heap._pointer, c_uint64(self._ref)))


class Subscriber(Handle):
    """From Queue.subscribe. `await subscriber` receives one message.

    A `for` or an `async for` loop acknowledges each message when it goes on to the next.
    """

    def __init__(self, queue: Queue, pointer: c_void_p) -> None:
        self._heap = queue._heap
        super().__init__(pointer, queue)

    def _destroy(self) -> None:
        lib.heapd_subscriber_close(self._pointer)

    def receive(self, timeout: Optional[float] = None) -> Block:
        """The next message, read-only and held, so that it also outlasts ack."""
        return wait(self._receive, timeout)

    def ack(self) -> None:
        """Acknowledges all that has been received."""
        with self._pinned() as subscriber:
            check(lib.heapd_ack(subscriber))

    @property
    def dropped(self) -> int:
        """How many messages it has missed because the queue dropped them."""
        with self._pinned() as subscriber:
            return int(lib.heapd_subscriber_dropped(subscriber))

    def fileno(self) -> int:
        """Readable while there may be a message; receive(0) then tells."""
        with self._pinned() as subscriber:
            descriptor = int(lib.heapd_subscriber_fd(subscriber))
        check(descriptor)
        return descriptor

    def _receive(self, timeout_ms: c_int) -> Block:
        address, size, ref, held_size = c_void_p(), c_size_t(), c_uint64(), c_size_t()
        with self._pinned() as subscriber:
            check(lib.heapd_receive(subscriber, timeout_ms, byref(address), byref(size)))
            check(lib.heapd_hold_at(self._heap._pointer, address, byref(ref), byref(held_size)))
            message = Message(self._heap, address.value or 0, size.value, ref.value)
        if held_size.value != size.value:
            message.close()
            raise EndedError("the subscriber or its queue has been removed", "ended")
        message._protected = True
        return message

    def __await__(self) -> Generator[Any, None, Block]:
        return wait_async(lambda: self._receive(c_int(0)), self.fileno).__await__()

    def __iter__(self) -> Iterator[Block]:
        while True:
            yield self.receive()
            self.ack()

    async def __aiter__(self) -> AsyncIterator[Block]:
        while True:
            yield await self
            self.ack()
