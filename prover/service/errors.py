"""What can go wrong around a proof, rather than in it."""


class ServerError(OSError):
    """A daemon cannot be reached, or refuses a request. `status` is its HTTP status, if it answered."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class UnavailableError(OSError):
    """No device can take the work now, through no fault of the witness. It is worth trying again."""
