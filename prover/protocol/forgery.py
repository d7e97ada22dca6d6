"""Warns of a key file that lets anyone forge proofs, without loading its queries."""

import warnings

from prover.errors import ForgeableKeyWarning
from prover.files.source import AnyPath, printable
from prover.formats.data import VerifyingKey
from prover.formats.detect import PROVING_KEYS, kind_of
from prover.formats.keys import open_key
from prover.formats.verifying_keys import read_verifying_key
from prover.protocol.verify import forgery_risk


def warn_if_forgeable(path: AnyPath, key: VerifyingKey) -> str | None:
    """`key` is the file's verifying key. Returns the warning's reason, if there is one."""
    risk = forgery_risk(key)
    if risk is None and kind_of(path) in PROVING_KEYS:
        file = open_key(path)
        if file.sections["h"].is_all_infinity(file.header.convention):
            risk = "anyone can forge proofs for this key: its H points are all infinity; use it for tests only"
    if risk:
        warnings.warn(f"{printable(path)}: {risk}", ForgeableKeyWarning, stacklevel=3)
    return risk


def load_verifying_key(path: AnyPath) -> VerifyingKey:
    key = read_verifying_key(path)
    warn_if_forgeable(path, key)
    return key
