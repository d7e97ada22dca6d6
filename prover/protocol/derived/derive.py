"""`derive`: a key's derived key, from the public key and the circuit alone."""

from pathlib import Path

from field.device import Device, DeviceError, get_device
from prover.display import steps_bar
from prover.files.output import open_outputs
from prover.files.source import AnyPath
from prover.formats.derived import derived_path, write_derived
from prover.protocol.derived.check import KeyTester, read_query
from prover.protocol.derived.folding import Folding
from prover.protocol.key import KeyFileSource
from prover.protocol.keygen.piecewise import Piecewise, moved
from prover.protocol.keygen.transposed import add_transposed
from prover.r1cs.fingerprint import fingerprint
from prover.r1cs.source import CircuitSource, name_of_circuit, system_of

_VECTORS = 5
"""The most that is held at once, in units of H."""
_PRODUCT_COST = 1 / 4
"""Of a transposed product, in NTTs, roughly, for progress."""


def derive(key: AnyPath, r1cs: CircuitSource, *, device: str | Device = "auto", progress: bool = False) -> Path:
    """Writes KEY.derived, with which a `Prover` for this key gives the same proofs for less work. Returns its path.

    It needs no secret, and is tested first. It holds about five times H: on the device, or if that is too small for
    it, on the host.
    """
    source = KeyFileSource(key)
    shape = source.shape
    chosen = get_device(device)
    path = derived_path(key)
    with open_outputs([path], [key, r1cs]) as (file,):
        system = system_of(r1cs)
        tester = KeyTester(source, system, chosen)
        tester.check_circuit(name_of_circuit(r1cs))
        inputs = shape.public_count + 1
        work = Piecewise(chosen, lambda share: bar.update(share))
        home = work.home(_VECTORS * max(shape.domain_size, shape.wire_count) * shape.curve.g1_bytes)
        folding = Folding(shape, system, work, home)
        steps = folding.transforms + _PRODUCT_COST * (1 + len(folding.folded))
        with steps_bar("deriving the key", steps, progress) as bar:
            totals = read_query(source, "l", chosen, home, shape.wire_count, inputs)
            h = read_query(source, "h", chosen, home, shape.domain_size)
            for side, weights in folding.weights(h):
                if side == "h":
                    h = weights[: system.constraint_count + inputs]  # past these rows, a and b are always zero
                else:  # B's weights cover the share of A's constant, if that is folded
                    least_wire = int(side == "a" and side in folding.folded)
                    add_transposed(work.weighted(_PRODUCT_COST), totals, system, side, weights, least_wire)
                del weights
        h, totals = (moved(each, get_device("cpu")) for each in (h, totals))
        if not tester.agrees(h, totals, folding.folded):
            raise DeviceError(f"{chosen.name} computed a wrong derived key, so none is written: try another device")
        digests = source.digest(), fingerprint(system)
        write_derived(file, *digests, h.montgomery_limbs(), totals.montgomery_limbs(), folding.folded)
    return path
