"""Shared-memory heaps and guest address spaces, served by the heapd daemon.

    with heapd.connect() as client:
        block = client.open("frames", create=True).alloc(5)
        block.view[:] = b"hello"
"""

from .bank import Bank
from .block import Block
from .checkpoint import Checkpoint, Rewind
from .client import Client, connect
from .errors import (
    ClosedError, DeniedError, EndedError, Error, ExistsError, FaultError, ForkedError, FormatError,
    IdleError, MismatchError, NotFoundError, QueueFullError, QuotaError, StaleError, TimedOutError,
)
from .heap import Heap
from .queue import Queue, Subscriber
from .records import (
    Answer, BatchResult, BlockInfo, BlockState, CheckpointInfo, Event, Expect, Identity, Map,
    Mapping, Operation, Patch, Permission, Profile, Protect, QueueInfo, Read, Region, Snapshot,
    SnapshotBlock, SpaceInfo, Status, SubscriberInfo, Swept, Unmap, WhenFull, Write,
)
from .space import Space
from .watch import Watch

__all__ = [
    "Answer", "Bank", "BatchResult", "Block", "BlockInfo", "BlockState", "Checkpoint",
    "CheckpointInfo", "Client", "ClosedError", "DeniedError", "EndedError", "Error", "Event",
    "ExistsError", "Expect", "FaultError", "ForkedError", "FormatError", "Heap", "Identity",
    "IdleError", "Map", "Mapping", "MismatchError", "NotFoundError", "Operation", "Patch",
    "Permission", "Profile", "Protect", "Queue", "QueueFullError", "QueueInfo", "QuotaError",
    "Read", "Region", "Rewind", "Snapshot", "SnapshotBlock", "Space", "SpaceInfo", "StaleError",
    "Status", "Subscriber", "SubscriberInfo", "Swept", "TimedOutError", "Unmap", "Watch",
    "WhenFull", "Write", "connect",
]
