"""Checkpoints of a space, their files, and the rewind ring."""

import ctypes
from ctypes import byref, c_void_p
from typing import Callable, Optional

from . import _structs
from ._handle import Handle
from ._library import PathLike, c_string, check, lib, new_array, new_pointer, read_guest, usize
from .records import CheckpointInfo, Identity, Mapping

# Runs a call that waits for a frame point of a space: Space._at_frame.
AtFrame = Callable[[Callable[[ctypes.c_int], int], Optional[float]], None]


class Checkpoint(Handle):
    """From Space.save or Checkpoint.read_file. It needs neither its space nor a daemon."""

    def _destroy(self) -> None:
        lib.heapd_checkpoint_free(self._pointer)

    @staticmethod
    def read_file(path: PathLike) -> "Checkpoint":
        return Checkpoint(new_pointer(lib.heapd_checkpoint_read_file, c_string(path)), None)

    def write_file(self, path: PathLike) -> None:
        with self._pinned() as checkpoint:
            check(lib.heapd_checkpoint_write_file(checkpoint, c_string(path)))

    def info(self) -> CheckpointInfo:
        with self._pinned() as checkpoint:
            return _structs.to_record(CheckpointInfo, self._info(checkpoint))

    def identity(self) -> Identity:
        with self._pinned() as checkpoint:
            return _structs.identity_at(lib.heapd_checkpoint_identity(checkpoint))

    def blob(self) -> bytes:
        """The emulator's own state."""
        with self._pinned() as checkpoint:
            info = self._info(checkpoint)
            if info.blob_size and not info.blob:
                raise MemoryError(f"no room for a blob of {info.blob_size} bytes")
            return ctypes.string_at(info.blob, info.blob_size)

    def maps(self) -> list[Mapping]:
        with self._pinned() as checkpoint:
            mappings = new_array(_structs.heapd_mapping, lib.heapd_checkpoint_maps, checkpoint)
        return [_structs.to_record(Mapping, mapping) for mapping in mappings]

    def peek(self, address: int, size: int) -> bytes:
        with self._pinned() as checkpoint:
            return read_guest(lib.heapd_checkpoint_peek, checkpoint, address, size)

    @staticmethod
    def _info(checkpoint: c_void_p) -> _structs.heapd_checkpoint_info:
        info = _structs.heapd_checkpoint_info()
        lib.heapd_checkpoint_get_info(checkpoint, byref(info))
        return info


class Rewind(Handle):
    """From Space.rewind: checkpoints within a budget, of which the oldest make room."""

    def __init__(self, space: Handle, pointer: c_void_p, at_frame: AtFrame) -> None:
        self._at_frame = at_frame
        super().__init__(pointer, space)

    def _destroy(self) -> None:
        lib.heapd_rewind_free(self._pointer)

    def push(self, timeout: Optional[float] = None) -> None:
        with self._pinned() as ring:
            self._at_frame(lambda slice_ms: int(lib.heapd_rewind_push(ring, slice_ms)), timeout)

    def restore(self, back: int = 0, timeout: Optional[float] = None) -> None:
        """Restores the checkpoint `back` before the newest, and drops those after it."""
        with self._pinned() as ring:
            self._at_frame(lambda slice_ms: int(
                lib.heapd_rewind_restore(ring, usize(back), slice_ms)), timeout)

    @property
    def count(self) -> int:
        with self._pinned() as ring:
            return int(lib.heapd_rewind_count(ring))

    @property
    def bytes_used(self) -> int:
        with self._pinned() as ring:
            return int(lib.heapd_rewind_bytes(ring))
