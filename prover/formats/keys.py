"""Opening a proving key of either convention."""

from prover.errors import InputError
from prover.files.source import AnyPath, Readable, file_error
from prover.formats.bellman.params import open_params, refuse_ceremony_export
from prover.formats.detect import PROVING_KEYS, VERIFYING_KEYS, Kind, open_as
from prover.formats.iden3.zkey import contribution_count, open_zkey
from prover.formats.key_file import KeyFile

_REMEDIES = {
    Kind.R1CS: "give its key here and this file as --r1cs; `groth16 setup` makes a key for development",
    **dict.fromkeys(VERIFYING_KEYS, "give the proving key that it was exported from"),
}


def open_key(path: Readable, to_prove: bool = True) -> KeyFile:
    """Read the headers and the verifying key; the queries stay on disk."""
    source, kind = open_as(path, "a proving key (.zkey or .params)", *PROVING_KEYS, remedies=_REMEDIES)
    if kind is Kind.ZKEY:
        return open_zkey(source)
    key = open_params(source)
    if to_prove:
        refuse_ceremony_export(key)
    return key


def spare_ceremony_key(path: AnyPath) -> None:
    """For a path that is about to be written."""
    try:
        source, kind = open_as(path, "a proving key", *PROVING_KEYS, Kind.CEREMONY)
        if kind is Kind.ZKEY:
            has_record = contribution_count(source) > 0
        else:
            has_record = kind is Kind.CEREMONY or open_params(source).sections["b_g2"].end < source.size
    except InputError:  # it is no proving key, or is not there
        return
    if has_record:
        raise file_error(path, "is a ceremony's key, which cannot be made again", "choose another name, or remove it")
