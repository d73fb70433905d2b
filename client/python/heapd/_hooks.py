"""What the library calls back while an emulator written in Python is at its frame point."""

import ctypes
from typing import Callable, Optional

from . import _structs
from ._library import data_bytes


class Hooks:
    """An exception cannot cross the library, so it waits for raise_pending."""

    def __init__(self) -> None:
        self.written: list[tuple[int, int]] = []
        self.save: Optional[Callable[[], bytes]] = None
        self.restore: Optional[Callable[[bytes], object]] = None
        self._pending: Optional[BaseException] = None
        self.struct = _structs.heapd_hooks(
            struct_size=ctypes.sizeof(_structs.heapd_hooks),
            written=_structs.WrittenHook(self._on_written),
            save=_structs.SaveHook(self._on_save),
            restore=_structs.RestoreHook(self._on_restore))

    def raise_pending(self) -> None:
        pending, self._pending = self._pending, None
        if pending is not None:
            raise pending

    def _on_written(self, _context: int, address: int, size: int) -> None:
        self.written.append((address, size))

    def _on_save(self, _context: int, blob: int, capacity: int) -> int:
        try:
            state = data_bytes(self.save()) if self.save else b""
        except BaseException as exception:
            self._pending = exception
            # Too large for any checkpoint, so that none is saved without the emulator's state.
            return 1 << 31
        if 0 < len(state) <= capacity:
            ctypes.memmove(blob, state, len(state))
        return len(state)

    def _on_restore(self, _context: int, blob: int, size: int) -> None:
        try:
            if self.restore:
                self.restore(ctypes.string_at(blob, size) if size else b"")
        except BaseException as exception:
            self._pending = exception
