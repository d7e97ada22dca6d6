"""Opening a proving key of either convention."""

from prover.formats.detect import PROVING_KEYS, Kind, open_as
from prover.formats.key_file import KeyFile, PointSection
from prover.formats.params import open_params
from prover.formats.source import AnyPath
from prover.formats.zkey import open_zkey

__all__ = ["KeyFile", "PointSection", "open_key"]

_REMEDIES = {
    Kind.R1CS: "give its key here and this file as --r1cs; `groth16 setup` makes a key for development",
    **dict.fromkeys((Kind.VERIFYING_KEY, Kind.VERIFYING_KEY_JSON), "give the proving key that it was exported from"),
}


def open_key(path: AnyPath) -> KeyFile:
    """Read the headers and the verifying key; the queries stay on disk."""
    source, kind = open_as(path, "a proving key (.zkey or .params)", *PROVING_KEYS, remedies=_REMEDIES)
    return open_zkey(source) if kind is Kind.ZKEY else open_params(source)
