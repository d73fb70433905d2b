"""The lifetime of a C object, arranged so that no use of a Python one can reach freed memory.

A handle counts its pins: one while it is open, one for each call in progress, one for each handle
made from it, and one for each view of its memory. Closing refuses new calls at once; the C object
goes with the last pin.
"""

import contextlib
import ctypes
import sys
import weakref
from typing import Callable, Iterator, NoReturn, Optional, TypeVar

from ._patience import patience
from ._process import Process
from .errors import ClosedError, Error, ForkedError

Self = TypeVar("Self", bound="Handle")


def new_lifeline() -> object:
    """An object whose weak references die only once nothing at all can reach it.

    Those of any object that the cycle collector tracks die earlier, before the __del__ methods of
    its cycle, which could still use a view. Code objects are not tracked.
    """
    return new_lifeline.__code__.replace(co_name="lifeline")


class Handle:
    """Closed by close(), at the end of a `with` block, or when nothing refers to it."""

    _open = False

    def __init__(self, pointer: ctypes.c_void_p, parent: Optional["Handle"]) -> None:
        """The caller has pinned `parent` for the call."""
        self._pointer = pointer
        self._parent = parent
        self._process = Process.current
        self._pins = 1
        self._lifelines = 0  # how many of the pins are for views
        self._children: "weakref.WeakSet[Handle]" = weakref.WeakSet()
        self._views: "weakref.WeakValueDictionary[int, memoryview]" = weakref.WeakValueDictionary()
        with self._process.lock:
            if parent is not None:
                parent._pins += 1
                parent._children.add(self)
            self._open = True
        if parent is not None and parent.closed:
            self._close_quietly()

    def _destroy(self) -> None:
        raise NotImplementedError

    @property
    def closed(self) -> bool:
        return not self._open

    def close(self) -> None:
        """Closes it and all that came from it. Closing twice is fine, and so is any thread."""
        with Process.current.lock:
            was_open, self._open = self._open, False
            if not was_open or self._process is not Process.current:
                return
            children = list(self._children)
            self._release_views()
        for child in children:
            child._close_quietly()
        self._unpin()
        patience.raise_pending()

    def _close_quietly(self) -> None:
        with contextlib.suppress(Error):
            self.close()

    def _pin(self) -> ctypes.c_void_p:
        with Process.current.lock:
            if not self._open:
                raise ClosedError(f"the {type(self).__name__} is closed", "closed")
            if self._process is not Process.current:
                raise ForkedError(f"the {type(self).__name__} belongs to the parent process; "
                                  "connect again in the child", "forked")
            self._pins += 1
            return self._pointer

    def _unpin(self) -> None:
        with Process.current.lock:
            left = self._pins = self._pins - 1
        if left == 0 and self._process is Process.current:
            try:
                self._destroy()
            finally:
                if self._parent is not None:
                    self._parent._unpin_quietly()

    def _unpin_quietly(self) -> None:
        try:
            self._unpin()
        except Error:
            pass  # contextlib.suppress would cost more than all the rest.

    @contextlib.contextmanager
    def _pinned(self) -> Iterator[ctypes.c_void_p]:
        pointer = self._pin()
        try:
            yield pointer
        finally:
            self._unpin_quietly()

    def _new_lifeline(self) -> object:
        """The memory stays for as long as the result does, here or in a forked child."""
        lifeline = new_lifeline()
        with Process.current.lock:
            self._pin()
            self._lifelines += 1
            self._process.views += 1
            weakref.finalize(lifeline, self._end_view, self._process.forks).atexit = False
        return lifeline

    def _end_view(self, forks_before: int) -> None:
        with Process.current.lock:
            self._process.views -= 1
        self._process.release_after_children(forks_before, self._unpin_view)

    def _unpin_view(self) -> None:
        with Process.current.lock:
            self._lifelines -= 1
        self._unpin_quietly()

    def _new_view(self, address: int, size: int, writable: bool) -> memoryview:
        """The memory stays for as long as this view, a slice of it or an array made from it."""
        exporter = (ctypes.c_ubyte * size).from_address(address)
        view = memoryview(exporter).cast("B")
        view = view if writable else view.toreadonly()
        with Process.current.lock:
            setattr(exporter, "lifeline", self._new_lifeline())
            self._views[id(view)] = view
        return view

    def _release_views(self) -> None:
        for view in list(self._views.values()):
            with contextlib.suppress(BufferError):
                view.release()

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        # At exit the daemon cleans up, and waiting for it here could only hang.
        if self._open and not is_finalizing():
            self._close_quietly()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be copied; pass a name or a ref")
