"""Waiting for a name or a space to change."""

from ctypes import c_int
from typing import Optional

from ._handle import Handle
from ._library import check, lib, wait
from .errors import TimedOutError


class Watch(Handle):
    """From Heap.watch or Space.watch. select and asyncio can wait on it too."""

    def _destroy(self) -> None:
        lib.heapd_watch_close(self._pointer)

    def fileno(self) -> int:
        """Readable when something may have changed; wait(0) then tells."""
        with self._pinned() as watch:
            return int(lib.heapd_watch_fd(watch))

    def wait(self, timeout: Optional[float] = None) -> bool:
        """Takes the pending changes, or waits for one. False if the time ran out."""
        def attempt(slice_ms: c_int) -> None:
            with self._pinned() as watch:
                check(lib.heapd_watch_wait(watch, slice_ms))

        try:
            wait(attempt, timeout)
        except TimedOutError:
            return False
        return True
