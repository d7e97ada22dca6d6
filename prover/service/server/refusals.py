"""The HTTP status of each error that a request can meet. The gRPC server derives its codes from these."""

from starlette.exceptions import HTTPException

from field.device import DeviceError
from prover.errors import InputError, ProofError
from prover.service.errors import StorageError, UnavailableError
from prover.service.server.keys import KeyFolder, UnknownKeyError
from prover.service.server.store import DamagedStoreError

_STATUSES: dict[type[Exception], int] = {
    UnknownKeyError: 404,
    InputError: 422,
    UnavailableError: 503,
    DeviceError: 500,
    ProofError: 500,
}
"""The first that fits counts."""
REFUSALS: tuple[type[Exception], ...] = *_STATUSES, HTTPException


def status_of(error: Exception, keys: KeyFolder) -> tuple[int, str]:
    """The status, and a reason that names no folder of this machine."""
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, DamagedStoreError):
        return 500, "the job store is damaged, so the daemon is stopping; its log says more"
    if isinstance(error, StorageError):
        return 507 if error.is_full else 500, str(error)
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)
    return status, keys.without_paths(error)
