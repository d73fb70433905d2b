"""A guest address space, for tools and for emulators."""

import contextlib
import ctypes
import struct
import time
from ctypes import byref, c_bool, c_int, c_uint64, c_void_p
from typing import Any, Callable, Iterator, Optional, Union

from . import _structs
from ._handle import Handle
from ._hooks import Hooks
from ._library import (
    Data, buffer_address, c_string, check, data_bytes, lib, new_array, new_pointer,
    optional_c_string, read_guest, u32, u64, unsigned, usize, wait,
)
from ._patience import patience
from .bank import CONSTANT, Bank, source_view
from .checkpoint import Checkpoint, Rewind
from .errors import Error, FaultError, IdleError, NotFoundError
from .records import (
    Answer, BatchResult, Event, Expect, Map, Mapping, Patch, Protect, Read, Region, SpaceInfo,
    Unmap, Write,
)
from .watch import Watch

Access = Union[Read, Expect, Write, Patch]
# In the order of HEAPD_ACCESS_*.
ACCESS_KINDS = (Read, Expect, Write, Patch)
Edit = Union[Map, Protect, Unmap]
# In the order of HEAPD_EDIT_*.
EDIT_KINDS = (Map, Protect, Unmap)
E_TIMEOUT = -33
IDLE_SECONDS = 1.0
MAX_BATCH_BYTES = 64 * 1024


class Space(Handle):
    """From Client.attach, create_space or adopt. Timeouts are in seconds; None waits for ever."""

    def __init__(self, client: Handle, pointer: c_void_p, owned: bool) -> None:
        self._owned = owned
        self._pausing = False
        self._hooks = Hooks()
        self._sources: dict[int, Optional[memoryview]] = {}  # of mirrored banks, by handle
        super().__init__(pointer, client)
        if owned:
            check(lib.heapd_set_hooks(pointer, byref(self._hooks.struct)))

    def _destroy(self) -> None:
        lib.heapd_space_close(self._pointer)
        self._sources.clear()

    def close(self) -> None:
        # An array that outlives the handle keeps the mapping, but must not keep a pause.
        with contextlib.suppress(Error):
            self.resume()
        super().close()

    # ---- Looking ----

    def info(self) -> SpaceInfo:
        info = _structs.heapd_space_info()
        with self._pinned() as space:
            check(lib.heapd_space_get_info(space, byref(info)))
            return _structs.space_info_of(info)

    def maps(self) -> list[Mapping]:
        with self._pinned() as space:
            mappings = new_array(_structs.heapd_mapping, lib.heapd_space_maps, space)
        return [_structs.to_record(Mapping, mapping) for mapping in mappings]

    def query(self, address: int) -> Region:
        """The guest's QueryMemory."""
        region = _structs.heapd_region()
        with self._pinned() as space:
            check(lib.heapd_query_memory(space, u32(address), byref(region)))
        return _structs.to_record(Region, region)

    def watch(self) -> Watch:
        with self._pinned() as space:
            return Watch(new_pointer(lib.heapd_watch_space, space), self)

    def events(self) -> Event:
        """What has happened since the last call."""
        with self._pinned() as space:
            return Event(lib.heapd_space_events(space))

    # ---- Memory ----

    def read(self, address: int, size: int) -> bytes:
        with self._pinned() as space:
            return read_guest(lib.heapd_read, space, address, size)

    def peek(self, address: int, size: int) -> bytes:
        """As read, whatever the guest's permissions."""
        with self._pinned() as space:
            return read_guest(lib.heapd_peek, space, address, size)

    def write(self, address: int, data: Data) -> None:
        self._put(lib.heapd_write, address, data_bytes(data))

    def patch(self, address: int, data: Data) -> None:
        """As write, whatever the guest's permissions."""
        self._put(lib.heapd_patch, address, data_bytes(data))

    def _put(self, function: Any, address: int, data: bytes) -> None:
        with self._pinned() as space:
            check(function(space, u32(address), data, usize(len(data))))

    def load(self, address: int, kind: str = "I") -> Any:
        """One little-endian value. `kind` is a code of the struct module, such as "h" or "f"."""
        layout = struct.Struct("<" + kind)
        (value,) = layout.unpack(self.read(address, layout.size))
        return value

    def store(self, address: int, value: float, kind: str = "I") -> None:
        self.write(address, struct.pack("<" + kind, value))

    def view(self, address: int, size: int) -> memoryview:
        """Live guest memory inside one mapping, with no copy. Only the owner's is writable."""
        start, length = unsigned(address, 32), unsigned(size, 33)
        with self._pinned() as space:
            for mapping in new_array(_structs.heapd_mapping, lib.heapd_space_maps, space):
                offset = start - mapping.address
                if 0 <= offset < mapping.size and length <= mapping.size - offset:
                    return self._new_view(mapping.host + offset, length, self._owned)
        raise FaultError(f"no one mapping holds {length} bytes at {start:#010x}", "fault")

    # ---- Banks ----

    def banks(self) -> list[Bank]:
        with self._pinned() as space:
            banks = new_array(_structs.heapd_bank_info, lib.heapd_space_banks, space)
        return [Bank(self, info) for info in banks]

    def bank(self, name: str) -> Bank:
        for bank in self.banks():
            if bank.name == name:
                return bank
        raise NotFoundError(f"the space has no bank called {name!r}", "not_found")

    def create_bank(self, name: str, size: int) -> Bank:
        """A bank of zeroed pages. The size is rounded up."""
        return self._new_bank(lib.heapd_bank_create, c_string(name), u64(size))

    def open_bank(self, other_space: str, name: str) -> Bank:
        """Shares a bank of another space in the same heap."""
        return self._new_bank(lib.heapd_bank_open, c_string(other_space), c_string(name))

    def mirror_bank(self, name: str, source: Data, *, constant: bool = False) -> Bank:
        """A copy of the emulator's own memory, such as a bytearray, made at each frame point."""
        view = source_view(source, constant)
        with self._pinned():
            bank = self._new_bank(lib.heapd_bank_mirror, c_string(name),
                                  c_void_p(buffer_address(view)), u64(view.nbytes),
                                  CONSTANT if constant else 0)
            self._sources[bank.handle] = view
        return bank

    def _new_bank(self, function: Any, *arguments: object) -> Bank:
        self._hooks.refuse_inside()
        made = _structs.heapd_bank()
        with self._pinned() as space:
            check(function(space, *arguments, byref(made)))
            banks = new_array(_structs.heapd_bank_info, lib.heapd_space_banks, space)
        return next(Bank(self, info) for info in banks if info.handle == made.handle)

    def remap(self, *edits: Edit) -> None:
        """Makes all of the edits, in order, or none."""
        self._hooks.refuse_inside()
        array = (_structs.heapd_edit * len(edits))(*map(edit_struct, edits))
        with self._pinned() as space:
            check(lib.heapd_remap(space, array, usize(len(edits))))

    # ---- Tools on a running guest ----

    def _at_frame(self, call: Callable[[c_int], int], timeout: Optional[float]) -> None:
        """Runs a call that waits for a frame point, and does nothing if its time runs out."""
        self._hooks.refuse_inside()
        idle_from = time.monotonic() + IDLE_SECONDS

        def attempt(slice_ms: c_int) -> None:
            with self._pinned():
                code = call(slice_ms)
            self._hooks.raise_pending()
            # One slice is too short for the daemon to give up on an idle owner.
            if (code == E_TIMEOUT and idle_from < time.monotonic() < patience.deadline
                    and self.info().idle):
                raise IdleError("the emulator of the space reaches no frame point", "idle")
            check(code)

        wait(attempt, timeout)

    def batch(self, *accesses: Access, timeout: Optional[float] = None) -> BatchResult:
        """Runs the accesses between two frames, all or nothing."""
        buffers = [access_buffer(access) for access in accesses]
        array = (_structs.heapd_access * len(accesses))(*[
            _structs.heapd_access(access_kind(access), u32(access.address),
                                  len(buffer), ctypes.addressof(buffer))
            for access, buffer in zip(accesses, buffers)])
        frame = c_uint64()
        self._at_frame(lambda slice_ms: int(lib.heapd_batch(
            self._pointer, array, usize(len(array)), slice_ms, byref(frame))), timeout)
        return BatchResult(frame.value, [
            buffer.raw for access, buffer in zip(accesses, buffers) if isinstance(access, Read)])

    def wait_frame(self, timeout: Optional[float] = None) -> int:
        """Waits for the end of the next frame, and tells how many have ended."""
        before = self.info().frame
        # A frame may end between two slices of the wait.
        self._at_frame(lambda slice_ms: 0 if self.info().frame != before
                       else int(lib.heapd_wait_frame(self._pointer, slice_ms, None)), timeout)
        return self.info().frame

    def pause(self, timeout: Optional[float] = None) -> None:
        self._at_frame(lambda slice_ms: int(lib.heapd_pause(self._pointer, slice_ms)), timeout)
        self._pausing = True

    def step(self, frames: int = 1, timeout: Optional[float] = None) -> None:
        """Lets a paused guest run so many frames. Pauses it first if nobody has."""
        count, now = unsigned(frames, 32), c_uint64()
        last: Optional[int] = None

        def advance(slice_ms: c_int) -> int:
            nonlocal last
            if not self.info().paused:
                check(lib.heapd_pause(self._pointer, slice_ms))
                self._pausing = True
            # A slice may end inside a frame. An empty batch waits that out, and tells the count.
            check(lib.heapd_batch(self._pointer, None, usize(0), slice_ms, byref(now)))
            last = now.value + count if last is None else last
            return int(lib.heapd_step(self._pointer, u32(max(last - now.value, 0)), slice_ms))

        self._at_frame(advance, timeout)

    def resume(self, *, everyone: bool = False) -> None:
        """Ends this handle's pause, or those of every tool."""
        with self._pinned() as space:
            check(lib.heapd_resume(space, c_bool(everyone)))
        self._pausing = False

    @contextlib.contextmanager
    def paused(self, timeout: Optional[float] = None) -> Iterator[None]:
        """Pauses for a `with` block. An outer pause of this handle goes on afterwards."""
        outer = self._pausing
        self.pause(timeout)
        try:
            yield
        finally:
            if not outer and not self.closed:
                self.resume()

    # ---- Checkpoints ----

    def save(self, base: Optional[Checkpoint] = None,
             timeout: Optional[float] = None) -> Checkpoint:
        """Pages that equal those of `base` are shared with it."""
        saved = c_void_p()
        with contextlib.nullcontext() if base is None else pinned_checkpoint(base) as before:
            self._at_frame(lambda slice_ms: int(
                lib.heapd_checkpoint_save(self._pointer, before, slice_ms, byref(saved))), timeout)
        return Checkpoint(saved, None)

    def restore(self, checkpoint: Checkpoint, timeout: Optional[float] = None) -> None:
        with pinned_checkpoint(checkpoint) as saved:
            self._at_frame(lambda slice_ms: int(
                lib.heapd_checkpoint_restore(self._pointer, saved, slice_ms)), timeout)

    def rewind(self, budget: int) -> Rewind:
        """A new ring that keeps within `budget` bytes."""
        with self._pinned() as space:
            ring = new_pointer(lib.heapd_rewind_create, space, u64(budget))
            return Rewind(self, ring, self._at_frame)

    # ---- For the owner ----

    def control(self, operation: int, address: int, size: int, permissions: int = 0, *,
                source: int = 0) -> Answer:
        """The guest's ControlMemory. What the guest would be refused is in `result`."""
        self._hooks.refuse_inside()
        answer = _structs.heapd_answer()
        with self._pinned() as space:
            check(lib.heapd_control_memory(space, u32(operation), u32(address), u32(source),
                                           u32(size), u32(permissions), byref(answer)))
        return _structs.to_record(Answer, answer)

    def on_checkpoint(self, save: Callable[[], bytes], restore: Callable[[bytes], object],
                      check: Optional[Callable[[bytes], Optional[str]]] = None) -> None:
        """Sets how the emulator's own state goes into a checkpoint, and comes back.

        `check` sees the state before a restore changes anything, and may give a reason to refuse.
        """
        self._hooks.save, self._hooks.restore, self._hooks.check = save, restore, check

    def frame(self) -> list[tuple[int, int]]:
        """The safe point. Gives the address and size of each range that tools wrote."""
        self._as_owner(lib.heapd_frame)
        return self._take_written()

    def poll_frame(self, wait: float = 0) -> tuple[bool, list[tuple[int, int]]]:
        """As frame, but it stays for no pause, and at most `wait` seconds for a save or a restore.

        While the first result is true, run no guest code, and call it again soon.
        """
        hold = c_bool()
        self._as_owner(lib.heapd_frame_poll, c_int(unsigned(round(wait * 1000), 31)), byref(hold))
        return hold.value, self._take_written()

    def take_writes(self) -> None:
        """Stores the tools' writes in the mirrored banks' sources, outside a frame point."""
        self._as_owner(lib.heapd_take_writes)

    def announce(self, event: Event) -> None:
        """Tells tools of an Event.LOAD or an Event.RESET that the emulator made by itself."""
        self._as_owner(lib.heapd_announce, u32(event))

    def track_writes(self) -> None:
        """Makes the owner's saves cheaper. An Error named "unsupported" before Linux 6.7."""
        self._as_owner(lib.heapd_track_writes)

    def _as_owner(self, function: Any, *arguments: object) -> None:
        self._hooks.refuse_inside()
        with self._pinned() as space:
            code = function(space, *arguments)
        self._hooks.raise_pending()
        check(code)

    def _take_written(self) -> list[tuple[int, int]]:
        written, self._hooks.written = self._hooks.written, []
        return written


def edit_struct(edit: Edit) -> _structs.heapd_edit:
    if type(edit) not in EDIT_KINDS:
        raise TypeError(f"remap takes Map, Protect and Unmap, not {type(edit).__name__}")
    made = _structs.heapd_edit(EDIT_KINDS.index(type(edit)), u32(edit.address), u64(edit.size),
                               u32(getattr(edit, "permissions", 0)))
    if isinstance(edit, Map):
        made.bank, made.bank_offset = u32(edit.bank.handle), u64(edit.offset)
        made.label = optional_c_string(edit.label)
    return made


def access_kind(access: Access) -> int:
    """With the bank's handle above it, as HEAPD_IN_BANK has it."""
    return ACCESS_KINDS.index(type(access)) | (access.bank.handle << 8 if access.bank else 0)


def access_buffer(access: Access) -> "ctypes.Array[ctypes.c_char]":
    if type(access) not in ACCESS_KINDS:
        raise TypeError(f"a batch takes Read, Expect, Write and Patch, not {type(access).__name__}")
    if not isinstance(access, Read):
        data = data_bytes(access.data)
        return ctypes.create_string_buffer(data, len(data))
    if unsigned(access.size, 32) > MAX_BATCH_BYTES:
        raise ValueError(f"a batch moves at most {MAX_BATCH_BYTES} bytes, not {access.size}")
    return ctypes.create_string_buffer(unsigned(access.size, 32))


def pinned_checkpoint(checkpoint: Checkpoint) -> "contextlib.AbstractContextManager[c_void_p]":
    if not isinstance(checkpoint, Checkpoint):
        raise TypeError(f"a Checkpoint is needed, not {type(checkpoint).__name__}")
    return checkpoint._pinned()
