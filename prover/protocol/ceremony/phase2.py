"""Writing a ceremony's keys: the first from the powers of tau, and each later one from the one before."""

import secrets
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from field.arrays.glv import Multiplier
from field.arrays.storage import allocate, working_on
from field.device import Device, get_device
from field.groups import groups_of
from prover.display import bytes_bar, steps_bar
from prover.errors import ForgeableKeyWarning, InputError
from prover.files.background import Background
from prover.files.source import AnyPath, file_error, printable
from prover.formats.derived import warn_of_stale_derived
from prover.formats.detect import Kind, open_as
from prover.formats.iden3.container import copied_section, section_header, whole_section
from prover.formats.iden3.contributions import MOST_CONTRIBUTIONS, Beacon, Ceremony, Contribution, read_ceremony
from prover.formats.iden3.zkey import SECTIONS, encode_start, open_zkey, section_of
from prover.formats.key_file import KeyFile
from prover.formats.keys import spare_ceremony_key
from prover.protocol.ceremony.chain import delta_faults, next_contribution
from prover.protocol.ceremony.draws import BEACON_EXPONENTS, beacon_seed
from prover.protocol.ceremony.sections import checked_pieces, stored_chunks, writing_in_background
from prover.protocol.keygen.piecewise import PIECE, Piecewise
from prover.r1cs.source import CircuitSource

_SEED_BYTES = 32
_LONGEST_NAME = 64
"""In UTF-16's units. snarkjs would cut a longer one at its next contribution."""
_LONGEST_BEACON = 255
_CHANGED = "l", "h"


def open_ceremony_key(path: AnyPath) -> tuple[KeyFile, Ceremony]:
    remedies = {Kind.PARAMS: "only snarkjs's ceremony is supported"}
    source, _ = open_as(path, Kind.ZKEY.value, Kind.ZKEY, remedies=remedies)
    key = open_zkey(source)
    return key, read_ceremony(source, key.curve)


def warn_if_forgeable(path: AnyPath, ceremony: Ceremony) -> None:
    if risk := ceremony.forgery_risk:
        warnings.warn(f"{printable(path)}: {risk}", ForgeableKeyWarning, stacklevel=3)


@contextmanager
def _writing_key(path: AnyPath, inputs: Iterable[object]) -> Iterator[Background]:
    with writing_in_background(path, Kind.ZKEY, inputs) as output:
        spare_ceremony_key(path)
        yield output
    warn_of_stale_derived(path)


def first_key(
    circuit: CircuitSource, powers: AnyPath, path: AnyPath, device: str | Device, progress: bool, insecure_key: bool
) -> Path:
    """What `setup` does with a .ptau."""
    from prover.formats.iden3.zkey_matrices import encode_matrices, matrices_size, require_room_for
    from prover.protocol.ceremony.initial import InitialKey  # a contribution needs neither

    if Path(path).suffix.lower() in (".params", ".ptau"):
        raise file_error(path, "is not a name for a .zkey, which is what a ceremony makes", "end it in .zkey")
    with _writing_key(path, [circuit, powers]) as output:
        key = InitialKey(circuit, powers, insecure_key)
        require_room_for(key.constraints, path)
        output.put(encode_start(key.header, *key.counts))
        output.put(section_header(SECTIONS["matrices"], matrices_size(key.constraints)))
        output.put_each(encode_matrices(key.constraints))
        with steps_bar("making the key", key.steps(with_h=True), progress) as bar:
            work = Piecewise(get_device(device), bar.update)
            for name, points in key.sections(work):
                if name == "h":
                    points = key.h_from(work, points)
                output.put(section_header(SECTIONS[name], points._array.nbytes))
                for chunk in stored_chunks(work, points):
                    output.put(chunk)
                del points
        ceremony = Ceremony(key.circuit_hash)
        output.put(whole_section(SECTIONS["ceremony"], ceremony.to_bytes()))
    warn_if_forgeable(path, ceremony)
    return Path(path)


def contribute(
    old: AnyPath,
    new: AnyPath,
    *,
    name: str = "",
    beacon: bytes | str | None = None,
    iterations: int | None = None,
    device: str | Device = "auto",
    progress: bool = False,
) -> Contribution:
    """Writes a ceremony's next .zkey, and returns the contribution, whose `hash` is to be published.

    The secret comes from the operating system. With a `beacon`, as bytes or in hex, it is that value hashed
    2^iterations times instead, which anyone can repeat.
    """
    _check_name(name)
    public = _beacon_of(beacon, iterations)
    key, ceremony = open_ceremony_key(old)
    source = key.source
    if not any(ceremony.circuit_hash):
        remedy = "start from `groth16 setup circuit.r1cs powers.ptau circuit.zkey`"
        raise source.error("is a development key, whose maker could forge proofs whoever contributes", remedy)
    if fault := next(delta_faults(ceremony, key.header), None):
        raise source.error(f"is damaged or dishonest: {fault}", "test it with `groth16 verify-key`")
    if len(ceremony.contributions) == MOST_CONTRIBUTIONS:
        raise source.error(f"has the {MOST_CONTRIBUTIONS:,} contributions allowed", "use it as it is")
    work = Piecewise(get_device(device))
    with _writing_key(new, [old]) as output:
        seed = beacon_seed(public, progress) if public else secrets.token_bytes(_SEED_BYTES)
        d, contribution = next_contribution(ceremony, key.curve, seed, name, public)
        verifying_key = replace(key.header.verifying_key, delta_g2=key.header.verifying_key.delta_g2 * d)
        header = replace(key.header, verifying_key=verifying_key, delta_g1=contribution.delta)
        output.put(encode_start(header, key.wire_count, key.public_count, key.domain_size))
        for unchanged in ("IC", "matrices", "a", "b_g1", "b_g2"):
            output.put_each(copied_section(source, SECTIONS[unchanged], section_of(source, unchanged)))
        _write_multiples(work, output, key, pow(d, -1, key.curve.r), progress)
        ceremony = Ceremony(ceremony.circuit_hash, (*ceremony.contributions, contribution))
        output.put(whole_section(SECTIONS["ceremony"], ceremony.to_bytes()))
    warn_if_forgeable(new, ceremony)
    return contribution


def _write_multiples(work: Piecewise, output: Background, key: KeyFile, secret: int, progress: bool) -> None:
    """Points are tested first, since a multiple of one outside the subgroup would give part of the secret away."""
    group = groups_of(key.curve)[0]
    sections = [key.sections[name] for name in _CHANGED]
    with (
        working_on(work.device) as stream,
        bytes_bar("contributing", sum(each.end - each.offset for each in sections), progress) as bar,
    ):
        multiplier = Multiplier(stream, group, min(PIECE[work.device.is_gpu], max(each.count for each in sections)))
        factor = allocate(work.device, group.scalars, 1)
        limbs = group.scalars.pack([secret])
        try:
            stream.upload(factor, limbs)
            for section in sections:
                output.put(section_header(SECTIONS[section.name], section.end - section.offset))
                for _, points in checked_pieces(work, section, key.curve):
                    multiplier.multiply(points._array, factor)
                    for chunk in stored_chunks(work, points):
                        output.put(chunk)
                        bar.update(len(chunk))
        finally:
            stream.fill(factor)
            multiplier.forget()
            stream.synchronize()
            limbs.fill(0)


def _check_name(name: str) -> None:
    if not isinstance(name, str) or not name.isprintable() or len(name.encode("utf-16-le")) > 2 * _LONGEST_NAME:
        raise InputError(f"a contribution's name is one line of at most {_LONGEST_NAME} printable characters")


def _beacon_of(value: bytes | str | None, iterations: int | None) -> Beacon | None:
    if value is None and iterations is None:
        return None
    if value is None or iterations is None:
        raise InputError("a beacon and its iterations go together: give both, or neither for a secret contribution")
    if not isinstance(iterations, int) or iterations not in BEACON_EXPONENTS:
        allowed = f"from {BEACON_EXPONENTS[0]} to {BEACON_EXPONENTS[-1]}"
        raise InputError(f"a beacon is hashed 2^N times, so its iterations are that N: {allowed}, not {iterations}")
    try:
        data = (
            bytes.fromhex(value.strip().lower().removeprefix("0x"))
            if isinstance(value, str)
            else bytes(memoryview(value))
        )
    except (ValueError, TypeError):
        data = b""
    if not 0 < len(data) <= _LONGEST_BEACON:
        raise InputError(f"a beacon is 1 to {_LONGEST_BEACON} bytes, with two hexadecimal digits for each")
    return Beacon(data, iterations)
