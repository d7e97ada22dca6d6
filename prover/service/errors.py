"""What can go wrong around a proof, rather than in it."""


class ServerError(OSError):
    """A daemon cannot be reached, or refuses a request. `status` is its HTTP status, if it answered."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class UnavailableError(OSError):
    """The work cannot be done now, through no fault of the witness. It is worth trying again."""


class LostError(UnavailableError):
    """A cluster's worker or scheduler died or fell silent while it had the work."""


class StorageError(UnavailableError):
    """The daemon's state cannot be read or written now."""

    def __init__(self, reason: str, is_full: bool) -> None:
        remedy = "free some space" if is_full else "check that disk, and its permissions"
        super().__init__(f"the disk of --state {'is full' if is_full else 'fails'} ({reason}); {remedy}")
        self.is_full = is_full
