"""Ends a wait for a daemon that does not answer, at Ctrl-C or when a timeout has run out.

While the library waits, it asks `gives_up` several times a second. Python runs its signal handlers
as soon as that enters Python code. Their exception cannot cross the library, so it is kept until
the call has returned.
"""

import math
import operator
import threading
import time
from typing import Iterator, Optional

from ._structs import GivesUp

# After Ctrl-C, the `with` blocks that unwind must not wait for the same daemon again.
UNWINDING_SECONDS = 2.0


class Patience(threading.local):
    def __init__(self) -> None:
        self.deadline = math.inf
        self.pending: Optional[BaseException] = None
        self._unwinding_until = 0.0
        answers = self._answers()
        next(answers)
        self.answer = answers.__next__

    def _answers(self) -> Iterator[bool]:
        """A function would meet the exception before its `try`. A generator resumes inside it."""
        while True:
            try:
                while True:
                    yield self._gives_up()
            except GeneratorExit:
                return
            except BaseException as exception:
                self.pending = exception

    def _gives_up(self) -> bool:
        now = time.monotonic()
        if self.pending is not None or now < self._unwinding_until:
            self._unwinding_until = now + UNWINDING_SECONDS
            return True
        return now >= self.deadline

    def raise_pending(self) -> None:
        if self.pending is not None:
            pending, self.pending = self.pending, None
            raise pending


# The callback's context.
patience = Patience()
gives_up = GivesUp(operator.methodcaller("answer"))
