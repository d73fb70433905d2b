"""Waiting for a name or a space to change."""

from ctypes import c_int
from typing import Any, Generator, Optional

from ._handle import Handle
from ._library import check, lib, wait, wait_async
from .errors import TimedOutError


class Watch(Handle):
    """From Heap.watch or Space.watch. `await watch` waits for a change."""

    def _destroy(self) -> None:
        lib.heapd_watch_close(self._pointer)

    def fileno(self) -> int:
        """Readable when something may have changed; wait(0) then tells."""
        with self._pinned() as watch:
            return int(lib.heapd_watch_fd(watch))

    def wait(self, timeout: Optional[float] = None) -> bool:
        """Takes the pending changes, or waits for one. False if the time ran out."""
        try:
            wait(self._take, timeout)
        except TimedOutError:
            return False
        return True

    def __await__(self) -> Generator[Any, None, None]:
        return wait_async(lambda: self._take(c_int(0)), self.fileno).__await__()

    def _take(self, timeout_ms: c_int) -> None:
        with self._pinned() as watch:
            check(lib.heapd_watch_wait(watch, timeout_ms))
