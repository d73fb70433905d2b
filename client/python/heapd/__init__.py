"""Shared-memory heaps and guest address spaces, served by the heapd daemon.

    with heapd.connect() as client:
        block = client.open("frames", create=True).alloc(5)
        block.view[:] = b"hello"
"""

from .checkpoint import Checkpoint, Rewind
from .client import Client, connect
from .errors import (
    ClosedError, DeniedError, EndedError, Error, ExistsError, FaultError, ForkedError, FormatError,
    MismatchError, NotFoundError, QuotaError, StaleError, TimedOutError,
)
from .heap import Block, Heap
from .records import (
    Answer, BatchResult, BlockState, CheckpointInfo, Event, Expect, Mapping, Operation, Patch,
    Permission, Profile, Read, Region, Snapshot, SnapshotBlock, SpaceInfo, Status, Write,
)
from .space import Space
from .watch import Watch

__all__ = [
    "Answer", "BatchResult", "Block", "BlockState", "Checkpoint", "CheckpointInfo", "Client",
    "ClosedError", "DeniedError", "EndedError", "Error", "Event", "ExistsError", "Expect",
    "FaultError", "ForkedError", "FormatError", "Heap", "Mapping", "MismatchError", "NotFoundError",
    "Operation", "Patch", "Permission", "Profile", "QuotaError", "Read", "Region", "Rewind",
    "Snapshot", "SnapshotBlock", "Space", "SpaceInfo", "StaleError", "Status", "TimedOutError",
    "Watch", "Write", "connect",
]
