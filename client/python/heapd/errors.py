"""The exceptions. Each refusal of the library is an Error, and the common ones have a subclass."""


class Error(Exception):
    """A refusal, which changed nothing. `name` is a stable word for it, such as "quota"."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


class ClosedError(Error, ValueError):
    """The object, or one that it came from, has been closed."""


class DeniedError(Error):
    """The mode, the ownership, a read-only handle or a protected block forbids it."""


class EndedError(Error):
    """The heap, space, queue, subscriber or client has ended, or the daemon's state has."""


class ExistsError(Error):
    """The name is in use."""


class FaultError(Error):
    """Guest memory is unmapped, or forbids the access."""


class ForkedError(Error):
    """The object belongs to the parent process."""


class FormatError(Error):
    """A file is damaged, or of another version."""


class IdleError(Error):
    """The emulator lives, but reaches no frame point."""


class MismatchError(Error):
    """Guest memory, a name or a checkpoint's identity is not what was expected."""


class NotFoundError(Error):
    """No such heap, space, name, file or owner."""


class QueueFullError(Error):
    """The queue has no room, and its sends do not wait."""


class QuotaError(Error):
    """Over the client's quota, the user's cap or the daemon's."""


class StaleError(Error):
    """The ref's block has been freed."""


class TimedOutError(Error, TimeoutError):
    """The wait ran out."""


# By the HEAPD_E_* of heapd.h.
BY_CODE: dict[int, type[Error]] = {
    -3: NotFoundError,
    -4: ExistsError,
    -5: DeniedError,
    -6: DeniedError,
    -7: QuotaError,
    -11: StaleError,
    -16: DeniedError,
    -27: EndedError,
    -28: ForkedError,
    -30: FormatError,
    -31: EndedError,
    -32: FaultError,
    -33: TimedOutError,
    -34: MismatchError,
    -35: FormatError,
    -36: QueueFullError,
    -38: IdleError,
}
