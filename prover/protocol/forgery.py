"""Warns of a key that lets anyone forge proofs, without loading its queries."""

import warnings

from prover.errors import ForgeableKeyWarning
from prover.files.source import Readable, Source, printable
from prover.formats.data import VerifyingKey
from prover.formats.detect import PROVING_KEYS, kind_of
from prover.formats.keys import open_key
from prover.formats.verifying_keys import read_verifying_key
from prover.protocol.verify import forgery_risk


def warn_if_forgeable(file: Readable | None, key: VerifyingKey) -> str | None:
    """`key` is the file's verifying key, if it has a file. Returns the warning's reason, if there is one."""
    source, risk = None if file is None else Source.of(file), forgery_risk(key)
    if risk is None and source and kind_of(source) in PROVING_KEYS:
        proving = open_key(source, to_prove=False)
        if proving.sections["h"].is_all_infinity(proving.header.convention):
            risk = "anyone can forge proofs for this key: its H points are all infinity; use it for tests only"
    if risk:
        name = printable(source.path) if source else "the verifying key"
        warnings.warn(f"{name}: {risk}", ForgeableKeyWarning, stacklevel=3)
    return risk


def load_verifying_key(file: Readable) -> VerifyingKey:
    source = Source.of(file)
    key = read_verifying_key(source)
    warn_if_forgeable(source, key)
    return key
