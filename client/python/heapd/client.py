"""The connection to the daemon, from which heaps and spaces come."""

import os
from ctypes import addressof, byref, c_uint32, c_void_p, sizeof
from typing import Optional

from . import _structs
from ._handle import Handle
from ._library import (
    PathLike, c_string, check, flag_bits, lib, listed, new_pointer, optional_c_string,
    u32, u64,
)
from ._patience import gives_up, patience
from .heap import Heap, Place
from .records import Identity, Profile, QueueInfo, SpaceInfo, Status, SubscriberInfo
from .space import Space

Segment = tuple[int, int]
READ_ONLY = 1 << 2
OWNERLESS = 1 << 0


def connect(socket_path: Optional[PathLike] = None, *, label: Optional[str] = None,
            quota: int = 0) -> "Client":
    """Connects to `socket_path`, else $HEAPD_SOCKET, else the user's daemon, else the system's."""
    options = _structs.heapd_client_options(
        sizeof(_structs.heapd_client_options), optional_c_string(label), u64(quota), gives_up,
        patience)
    pointer = new_pointer(lib.heapd_connect, optional_c_string(socket_path), byref(options))
    return Client(pointer)


def heap_options(reserve: int, mode: int) -> object:
    return byref(
        _structs.heapd_heap_options(sizeof(_structs.heapd_heap_options), u64(reserve), u32(mode)))


def segment(place: Segment) -> object:
    address, size = place
    return (c_uint32 * 2)(u32(address), u32(size))


class Client(Handle):
    """From connect(). Closing it closes its heaps and spaces."""

    def __init__(self, pointer: c_void_p) -> None:
        super().__init__(pointer, None)
        status = _structs.heapd_status(sizeof(_structs.heapd_status))
        check(lib.heapd_get_status(pointer, byref(status)))
        self._socket_path = bytes(status.socket_path)
        self._uid = os.geteuid()

    def _place_of(self, name: str) -> Place:
        return os.fsdecode(self._socket_path), name if "/" in name else f"{self._uid}/{name}"

    def _destroy(self) -> None:
        lib.heapd_disconnect(self._pointer)

    def status(self) -> Status:
        status = _structs.heapd_status(sizeof(_structs.heapd_status))
        with self._pinned() as client:
            check(lib.heapd_get_status(client, byref(status)))
            return _structs.to_record(Status, status)

    def set_quota(self, client_id: int, quota: int) -> None:
        """For any live client of this user's, this one included. 0 is the default quota."""
        with self._pinned() as client:
            check(lib.heapd_set_quota(client, u32(client_id), u64(quota)))

    def end_client(self, client_id: int) -> None:
        """Ends a client of this user's as its exit would."""
        with self._pinned() as client:
            check(lib.heapd_end_client(client, u32(client_id)))

    def open(self, name: str, *, create: bool = False, exclusive: bool = False,
             read_only: bool = False, temporary: bool = False, persistent: bool = False,
             debug: bool = False, common: bool = False, reserve: int = 0, mode: int = 0) -> Heap:
        """Opens the caller's heap "NAME", or another user's "USER/NAME"."""
        flags = flag_bits(create, exclusive, read_only, temporary, persistent, debug, common)
        with self._pinned() as client:
            pointer = new_pointer(lib.heapd_open, client, c_string(name), flags,
                                  heap_options(reserve, mode))
            return Heap(self, pointer, self._place_of(name))

    def load(self, name: str, path: PathLike, *, reserve: int = 0, mode: int = 0) -> Heap:
        """Makes a persistent heap from a file of Heap.save, with the same refs and names."""
        with self._pinned() as client:
            pointer = new_pointer(lib.heapd_load_heap, client, c_string(name), c_string(path),
                                  heap_options(reserve, mode))
            return Heap(self, pointer, self._place_of(name))

    def destroy(self, name: str) -> None:
        """Ends a heap with all its blocks."""
        with self._pinned() as client:
            check(lib.heapd_destroy(client, c_string(name)))

    def queues(self) -> list[QueueInfo]:
        """Those of every heap that this client may see."""
        with self._pinned() as client, listed(_structs.heapd_queue_info, lib.heapd_list_queues,
                                              client) as queues:
            return [_structs.to_record(QueueInfo, queue, subscribers=[
                _structs.to_record(SubscriberInfo, subscriber)
                for subscriber in queue.subscribers[:queue.subscriber_count]]) for queue in queues]

    def attach(self, name: str, *, read_only: bool = False) -> Space:
        """Attaches to a space as a tool."""
        with self._pinned() as client:
            flags = READ_ONLY if read_only else 0
            pointer = new_pointer(lib.heapd_space_attach, client, c_string(name), flags)
            return Space(self, pointer, False)

    def create_space(self, name: str, *, profile: Profile = Profile.HLE, budget: int = 0,
                     text: Segment = (0, 0), rodata: Segment = (0, 0), data: Segment = (0, 0),
                     bss_size: int = 0, stack_size: int = 0, ownerless: bool = False,
                     keep: bool = False, unique: bool = False, heap: Optional[str] = None,
                     mode: int = 0, identity: Identity = Identity()) -> Space:
        """Makes a space, which the caller owns. A segment is an address and a size."""
        flags = flag_bits(ownerless, keep, unique)
        told = _structs.heapd_identity(*map(c_string, identity[:4]), bool(identity.big_endian))
        options = _structs.heapd_space_options(
            sizeof(_structs.heapd_space_options), u32(profile), flags, u64(budget),
            optional_c_string(heap), u32(mode), segment(text), segment(rodata), segment(data),
            u32(bss_size), u32(stack_size), identity=addressof(told))
        with self._pinned() as client:
            pointer = new_pointer(lib.heapd_space_create, client, c_string(name), byref(options))
            return Space(self, pointer, not flags & OWNERLESS)

    def adopt(self, name: str) -> Space:
        """Becomes the owner of an ownerless space."""
        with self._pinned() as client:
            return Space(self, new_pointer(lib.heapd_space_adopt, client, c_string(name)), True)

    def destroy_space(self, name: str) -> None:
        with self._pinned() as client:
            check(lib.heapd_space_destroy(client, c_string(name)))

    def spaces(self) -> list[SpaceInfo]:
        with self._pinned() as client:
            with listed(_structs.heapd_space_info, lib.heapd_list_spaces, client) as spaces:
                return [_structs.space_info_of(info) for info in spaces]
