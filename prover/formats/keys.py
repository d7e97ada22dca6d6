"""Opening a proving key of either convention."""

from prover.errors import InputError
from prover.files.source import AnyPath
from prover.formats.bellman.params import open_params
from prover.formats.detect import PROVING_KEYS, Kind, open_as
from prover.formats.iden3.zkey import contribution_count, open_zkey
from prover.formats.key_file import KeyFile

_REMEDIES = {
    Kind.R1CS: "give its key here and this file as --r1cs; `groth16 setup` makes a key for development",
    **dict.fromkeys((Kind.VERIFYING_KEY, Kind.VERIFYING_KEY_JSON), "give the proving key that it was exported from"),
}


def open_key(path: AnyPath) -> KeyFile:
    """Read the headers and the verifying key; the queries stay on disk."""
    source, kind = open_as(path, "a proving key (.zkey or .params)", *PROVING_KEYS, remedies=_REMEDIES)
    return open_zkey(source) if kind is Kind.ZKEY else open_params(source)


def has_ceremony_record(path: AnyPath) -> bool:
    """False also for what is no proving key, or is not there."""
    try:
        source, kind = open_as(path, "a proving key", *PROVING_KEYS)
        if kind is Kind.ZKEY:
            return contribution_count(source) > 0
        last = open_params(source).sections["b_g2"]
    except InputError:
        return False
    return last.offset + last.count * last.point_bytes < source.size
