"""The plain values that calls take and give. heapd.h says what each field means."""

from enum import IntEnum, IntFlag
from typing import TYPE_CHECKING, NamedTuple, Optional

if TYPE_CHECKING:
    from .bank import Bank


class Profile(IntEnum):
    HLE = 0
    OLD3DS = 1
    NEW3DS = 2
    CUSTOM = 3


class Operation(IntEnum):
    FREE = 1
    ALLOC = 3
    MAP = 4
    UNMAP = 5
    PROTECT = 6
    ALLOC_LINEAR = 0x10003


class Permission(IntFlag):
    READ = 1
    WRITE = 2
    EXECUTE = 4


class Event(IntFlag):
    MAP = 1
    RESTORE = 2
    OWNER = 4
    PAUSE = 8
    END = 16
    LOAD = 32
    RESET = 64


class BlockState(IntEnum):
    FREE = 0
    LIVE = 1
    CACHED = 2
    LEASED = 3
    GUEST = 4


class WhenFull(IntEnum):
    WAIT = 1
    FAIL = 2
    DROP = 3


class Status(NamedTuple):
    socket_path: str
    version: str
    daemon_pid: int
    client_id: int
    keeps_state: bool
    quota: int
    charged: int
    user_cap: int
    user_charged: int
    leases_off: bool


class BlockInfo(NamedTuple):
    ref: int
    start: int  # an address in this process
    requested: int
    offset: int
    size: int
    owner: int
    permissions: Permission
    name: str


class Swept(NamedTuple):
    blocks: int
    bytes: int


class SnapshotBlock(NamedTuple):
    offset: int
    size: int
    ref: int
    requested: int
    owner: int
    holders: int
    state: int  # a BlockState
    flags: int


class Snapshot(NamedTuple):
    reserved: int
    committed: int
    resident: int
    live_blocks: int
    live_bytes: int
    requested_bytes: int
    total_allocs: int
    total_frees: int
    blocks: list[SnapshotBlock]


class SubscriberInfo(NamedTuple):
    name: str
    id: int
    client: int
    pid: int
    is_present: bool
    behind: int
    dropped: int


class QueueInfo(NamedTuple):
    heap: str
    name: str
    uid: int
    capacity: int
    when_full: int  # a WhenFull
    sent: int
    depth: int
    dropped: int
    subscribers: list[SubscriberInfo]


class Identity(NamedTuple):
    """What a space emulates. Each text is printable ASCII, and empty if it is unknown."""

    system: str = ""
    emulator: str = ""
    content: str = ""
    cpu: str = ""
    big_endian: bool = False


class SpaceInfo(NamedTuple):
    name: str
    heap_name: str
    uid: int
    owner_pid: int
    profile: int  # a Profile
    paused: bool
    limit: int
    used: int
    requests: int
    failures: int
    generation: int
    exec_generation: int
    frame: int
    restores: int
    idle: bool
    loads: int
    resets: int
    identity: Identity


class Mapping(NamedTuple):
    address: int
    size: int
    permissions: int
    state: int
    label: str


class Answer(NamedTuple):
    result: int
    value: int
    unsupported: bool


class Region(NamedTuple):
    result: int
    base: int
    size: int
    permissions: int
    state: int
    flags: int


class CheckpointInfo(NamedTuple):
    profile: int  # a Profile
    budget: int
    frame: int
    bytes: int
    stored: int


class Read(NamedTuple):
    """With a bank, here and in the other accesses, the address is an offset in that."""

    address: int
    size: int
    bank: Optional["Bank"] = None


class Expect(NamedTuple):
    address: int
    data: bytes
    bank: Optional["Bank"] = None


class Write(NamedTuple):
    address: int
    data: bytes
    bank: Optional["Bank"] = None


class Patch(NamedTuple):
    """A write that ignores the guest's permissions."""

    address: int
    data: bytes
    bank: Optional["Bank"] = None


class Map(NamedTuple):
    """An edit for Space.remap, which replaces whatever was there."""

    address: int
    size: int
    bank: "Bank"
    offset: int = 0
    permissions: int = Permission.READ | Permission.WRITE
    label: Optional[str] = None


class Protect(NamedTuple):
    address: int
    size: int
    permissions: int


class Unmap(NamedTuple):
    address: int
    size: int


class BatchResult(NamedTuple):
    frame: int
    reads: list[bytes]
