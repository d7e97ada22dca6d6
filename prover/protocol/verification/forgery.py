"""Keys for which anyone can forge proofs. Loading one gives a warning, and verifying with one is refused."""

import functools
import itertools
import warnings

from field.values.point import GroupPoint, point_type
from prover.errors import ForgeableKeyWarning
from prover.files.source import AnyPath, Readable, file_error, printable
from prover.formats.convention import SNARKJS
from prover.formats.data import VerifyingKey
from prover.formats.detect import PROVING_KEYS, kind_of
from prover.formats.iden3.contributions import has_only_beacons
from prover.formats.key_file import KeyFile
from prover.formats.keys import open_key

_LARGEST_FACTOR = 16
_MOST_MULTIPLES = 128
"""In each group. A key with many public signals is searched for smaller factors."""


def forgery_risk(key: VerifyingKey, proving: KeyFile | None = None) -> str | None:
    """Why anyone can forge proofs for a key, if it shows. Its proving key tells more."""
    cause = _related_points(key)
    if not cause and proving and proving.sections["h"].is_all_infinity(proving.header):
        cause = "its H points are all infinity"
    is_zkey = proving and proving.header.convention == SNARKJS
    if not cause and proving and is_zkey and has_only_beacons(proving.source, proving.curve):
        cause = "its only contributions are beacons, whose secrets are public"
    return cause and f"anyone can forge proofs for this key: {cause}"


def risk_in(file: Readable | None, key: VerifyingKey) -> str | None:
    return forgery_risk(key, open_key(file, to_prove=False) if file and kind_of(file) in PROVING_KEYS else None)


@functools.lru_cache(maxsize=8)
def _related_points(key: VerifyingKey) -> str | None:
    """Soundness needs every ratio of two of a key's points to be unknown. snarkjs's gamma alone is the generator."""
    if key.gamma_g2 == key.delta_g2:
        return "gamma equals delta, as it does before any phase-2 contribution"
    g1 = point_type(key.curve, 1)(key.curve.g1_generator)
    g2 = point_type(key.curve, 2)(key.curve.g2_generator)
    in_g1 = {"the generator": g1, "alpha": key.alpha_g1}
    in_g1 |= {f"point {index} of IC": point for index, point in enumerate(key.ic)}
    in_g2 = {} if key.gamma_g2 == g2 else {"the generator": g2}
    in_g2 |= {"beta": key.beta_g2, "gamma": key.gamma_g2, "delta": key.delta_g2}
    return small_ratio(in_g2) or small_ratio(in_g1)


def small_ratio(points: dict[str, GroupPoint]) -> str | None:
    """Looks for j P = k Q or j P = -k Q with small j and k, where both sides have one x."""
    factors = max(1, min(_LARGEST_FACTOR, _MOST_MULTIPLES // len(points)))
    names_by_x: dict[object, str] = {}
    for name, point in points.items():
        if not point:
            return f"{name} is infinity"
        for multiple in itertools.accumulate([point] * factors):
            if multiple and (other := names_by_x.setdefault(multiple.x, name)) != name:
                return f"{name} is a known multiple of {other}"
    return None


def refuse_or_warn(name: AnyPath, risk: str, insecure_key: bool, stacklevel: int = 4) -> None:
    if not insecure_key:
        remedy = "use one from a sound setup or, for a test, give --insecure-key (insecure_key=True in Python)"
        raise file_error(name, risk, remedy)
    warnings.warn(f"{printable(name)}: {risk}; use it for tests only", ForgeableKeyWarning, stacklevel=stacklevel)


def warn_if_forgeable(path: AnyPath, key: VerifyingKey) -> str | None:
    """`key` is the file's verifying key. Returns the warning's reason, if there is one."""
    if risk := risk_in(path, key):
        refuse_or_warn(path, risk, insecure_key=True)
    return risk
