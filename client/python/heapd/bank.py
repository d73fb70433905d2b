"""Banks: the memory of a space of the custom profile, whether it is mapped or not."""

from ctypes import c_void_p
from typing import TYPE_CHECKING, Optional

from . import _structs
from ._library import (
    Data, buffer_address, check, data_bytes, lib, read_guest, u32, usize,
)

if TYPE_CHECKING:
    from .space import Space

MIRRORED, CONSTANT = 1 << 0, 1 << 1


class Bank:
    """From Space.banks, bank, create_bank or mirror_bank. Offsets count from its start."""

    def __init__(self, space: "Space", info: _structs.heapd_bank_info) -> None:
        self._space = space
        self.name: str = info.name.decode(errors="replace")
        self.handle: int = info.handle
        self.size: int = info.size
        self.mirrored = bool(info.flags & MIRRORED)
        self.constant = bool(info.flags & CONSTANT)

    def __repr__(self) -> str:
        return f"<Bank {self.name!r} of {self.size} bytes>"

    def read(self, offset: int, size: int) -> bytes:
        with self._space._pinned() as space:
            return read_guest(lambda source, *rest: lib.heapd_bank_read(
                source, u32(self.handle), *rest), space, offset, size)

    def write(self, offset: int, data: Data) -> None:
        content = data_bytes(data)
        with self._space._pinned() as space:
            check(lib.heapd_bank_write(space, u32(self.handle), u32(offset), content,
                                       usize(len(content))))

    def move(self, source: Optional[Data]) -> None:
        """For the owner: a mirrored bank's memory is now `source`, or for None nowhere yet."""
        view = None if source is None else source_view(source, self.constant)
        if view is not None and view.nbytes < self.size:
            raise ValueError(f"the bank has {self.size} bytes, and its source only {view.nbytes}")
        with self._space._pinned() as space:
            check(lib.heapd_bank_move(space, u32(self.handle),
                                      c_void_p(None if view is None else buffer_address(view))))
            self._space._sources[self.handle] = view

    def close(self) -> None:
        """For the owner. The bank ends once no space maps it or has it open."""
        self._space._hooks.refuse_inside()
        if self.mirrored and self.handle in self._space._sources:
            self.move(None)
        with self._space._pinned() as space:
            check(lib.heapd_bank_close(space, u32(self.handle)))
        self._space._sources.pop(self.handle, None)


def source_view(source: Data, constant: bool) -> memoryview:
    """While the view lasts, the source can be neither freed nor resized."""
    view = memoryview(source)
    if not view.c_contiguous or (view.readonly and not constant):
        raise ValueError("a bank's source must be contiguous, and writable unless it is constant")
    return view
