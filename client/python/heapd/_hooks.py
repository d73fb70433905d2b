"""What the library calls back while an emulator written in Python is at its frame point."""

import ctypes
import threading
from typing import Callable, Optional

from . import _structs
from ._library import data_bytes
from .errors import Error

SAVE_FAILED = ctypes.c_size_t(-1).value


class Hooks:
    """An exception cannot cross the library, so it waits for raise_pending."""

    def __init__(self) -> None:
        self.written: list[tuple[int, int]] = []
        self.save: Optional[Callable[[], bytes]] = None
        self.restore: Optional[Callable[[bytes], object]] = None
        self.check: Optional[Callable[[bytes], Optional[str]]] = None
        self._reason = ctypes.create_string_buffer(b"")
        self._pending: Optional[BaseException] = None
        self._thread: Optional[int] = None  # that is inside `save` or `restore`
        self.struct = _structs.heapd_hooks(
            struct_size=ctypes.sizeof(_structs.heapd_hooks),
            written=_structs.WrittenHook(self._on_written),
            save=_structs.SaveHook(self._on_save),
            restore=_structs.RestoreHook(self._on_restore),
            check_restore=_structs.CheckHook(self._on_check))

    def raise_pending(self) -> None:
        pending, self._pending = self._pending, None
        if pending is not None:
            raise pending

    def refuse_inside(self) -> None:
        """For calls that would wait for the very frame point that they are in."""
        if self._thread == threading.get_ident():
            raise Error("a checkpoint hook may only read and write guest memory", "busy")

    def _on_written(self, _context: int, address: int, size: int) -> None:
        self.written.append((address, size))

    def _on_save(self, _context: int, blob: int, capacity: int) -> int:
        self._thread = threading.get_ident()
        try:
            state = data_bytes(self.save()) if self.save else b""
        except BaseException as exception:
            self._pending = exception
            return SAVE_FAILED
        finally:
            self._thread = None
        if 0 < len(state) <= capacity:
            ctypes.memmove(blob, state, len(state))
        return len(state)

    def _on_restore(self, _context: int, blob: int, size: int) -> None:
        self._thread = threading.get_ident()
        try:
            if self.restore:
                self.restore(ctypes.string_at(blob, size) if size else b"")
        except BaseException as exception:
            self._pending = exception
        finally:
            self._thread = None

    def _on_check(self, _context: int, blob: int, size: int) -> Optional[int]:
        self._thread = threading.get_ident()
        try:
            reason = self.check(ctypes.string_at(blob, size)) if self.check else None
            if reason is None:
                return None
            self._reason = ctypes.create_string_buffer(reason.encode(errors="replace"))
        except BaseException as exception:
            self._pending = exception
            self._reason = ctypes.create_string_buffer(b"the emulator's check failed")
        finally:
            self._thread = None
        return ctypes.addressof(self._reason)
