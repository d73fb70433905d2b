"""What belongs to one process, and what it owes to the children that it has forked.

A forked child has a copy of each of its parent's arrays, and the parent cannot see it drop them. So
memory that was in use at a fork stays until that child has exited or called exec.
"""

import os
import select
import threading
import weakref
from typing import TYPE_CHECKING, Callable, Optional

if TYPE_CHECKING:
    from .heap import Heap, Place

Release = Callable[[], None]


class Child:
    """Only the child has the other end of the pipe, which therefore hangs up when it has gone."""

    def __init__(self, number: int, pipe: int) -> None:
        self.number = number
        self.pipe = pipe
        self.waiting: list[Release] = []

    def has_gone(self, timeout_ms: Optional[int] = 0) -> bool:
        poll = select.poll()
        poll.register(self.pipe, 0)
        return bool(poll.poll(timeout_ms))


class Process:
    """A forked child starts with a new one."""

    current: "Process"

    def __init__(self) -> None:
        # Re-entrant, because the garbage collector can close a handle at any point.
        self.lock = threading.RLock()
        self.forks = 0
        self.views = 0
        self.heaps: "weakref.WeakSet[Heap]" = weakref.WeakSet()
        self.kept_heaps: dict["Place", tuple["Heap", object]] = {}
        self._children: list[Child] = []
        self._childs_end: Optional[int] = None
        Process.current = self

    def release_after_children(self, forks_before: int, release: Release) -> None:
        """Calls `release` once the children of all later forks have gone: at once, if they have."""
        if forks_before != self.forks and self is Process.current:
            with self.lock:
                for child in list(self._children):
                    if child.number > forks_before and not child.has_gone():
                        child.waiting.append(
                            lambda: self.release_after_children(child.number, release))
                        if len(child.waiting) == 1:
                            threading.Thread(target=self._outlive, args=[child],
                                             daemon=True).start()
                        return
        release()

    def _outlive(self, child: Child) -> None:
        child.has_gone(None)
        with self.lock:
            self._forget(child)
        while child.waiting:
            child.waiting.pop()()

    def _forget(self, child: Child) -> None:
        self._children.remove(child)
        os.close(child.pipe)

    def before_fork(self) -> None:
        self.lock.acquire()
        for child in [child for child in self._children if not child.waiting and child.has_gone()]:
            self._forget(child)
        if self.views:
            pipe, self._childs_end = os.pipe()
            self.forks += 1
            self._children.append(Child(self.forks, pipe))

    def after_fork_in_parent(self) -> None:
        if self._childs_end is not None:
            os.close(self._childs_end)
        self._childs_end = None
        self.lock.release()

    def after_fork_in_child(self) -> None:
        for child in self._children:
            os.close(child.pipe)
        self._children = []
        self.lock.release()
        Process()


Process()
os.register_at_fork(before=lambda: Process.current.before_fork(),
                    after_in_parent=lambda: Process.current.after_fork_in_parent(),
                    after_in_child=lambda: Process.current.after_fork_in_child())
