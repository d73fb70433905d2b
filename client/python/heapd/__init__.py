"""Shared-memory heaps and guest address spaces, served by the heapd daemon.

    with heapd.connect() as client:
        block = client.open("frames", create=True).alloc(5)
        block.view[:] = b"hello"
"""

from .block import Block
from .checkpoint import Checkpoint, Rewind
from .client import Client, connect
from .errors import (
    ClosedError, DeniedError, EndedError, Error, ExistsError, FaultError, ForkedError, FormatError,
    MismatchError, NotFoundError, QueueFullError, QuotaError, StaleError, TimedOutError,
)
from .heap import Heap
from .queue import Queue, Subscriber
from .records import (
    Answer, BatchResult, BlockInfo, BlockState, CheckpointInfo, Event, Expect, Mapping, Operation,
    Patch, Permission, Profile, QueueInfo, Read, Region, Snapshot, SnapshotBlock, SpaceInfo, Status,
    SubscriberInfo, Swept, WhenFull, Write,
)
from .space import Space
from .watch import Watch

__all__ = [
    "Answer", "BatchResult", "Block", "BlockInfo", "BlockState", "Checkpoint", "CheckpointInfo",
    "Client", "ClosedError", "DeniedError", "EndedError", "Error", "Event", "ExistsError", "Expect",
    "FaultError", "ForkedError", "FormatError", "Heap", "Mapping", "MismatchError", "NotFoundError",
    "Operation", "Patch", "Permission", "Profile", "Queue", "QueueFullError", "QueueInfo",
    "QuotaError", "Read", "Region", "Rewind", "Snapshot", "SnapshotBlock", "Space", "SpaceInfo",
    "StaleError", "Status", "Subscriber", "SubscriberInfo", "Swept", "TimedOutError", "Watch",
    "WhenFull", "Write", "connect",
]
