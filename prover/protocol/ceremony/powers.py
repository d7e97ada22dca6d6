"""Phase 1's powers of tau: whether a file is fit for use, its Lagrange bases, and the test of its points."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from field.arrays.points import PointVector
from field.device import Device, get_device
from field.fields import fields_of
from field.groups import groups_of
from field.parameters import Curve
from ntt.domain import root_of_unity
from prover.display import bytes_bar, steps_bar
from prover.errors import InputError
from prover.files.source import AnyPath, file_error
from prover.formats.convention import SNARKJS
from prover.formats.detect import Kind, kind_of
from prover.formats.iden3 import ptau
from prover.formats.iden3.container import copied_section, section_header
from prover.formats.iden3.ptau import PowersFile, lagrange_sizes, open_ptau
from prover.formats.key_file import PointSection
from prover.protocol.ceremony.chain import flaw_among, same_ratio
from prover.protocol.ceremony.sections import checked_pieces, read_points, stored_chunks, writing_in_background
from prover.protocol.keygen.piecewise import Factors, Piecewise
from prover.protocol.verification.forgery import refuse_or_warn

_ANOTHER = "get it again from a source that you trust"
_G2_COST = 3
"""In units of G1's, for progress."""


def root_of(size: int, curve: Curve) -> int:
    return root_of_unity(size.bit_length() - 1, SNARKJS.root_generator, curve)


def open_powers(path: AnyPath, insecure_key: bool) -> PowersFile:
    """Refuses a file whose first points are unsound, or whose secrets are 1. `insecure_key` allows other known ones."""
    file = open_ptau(path)
    risk = file.forgery_risk
    if risk and not file.contributions:
        raise file.source.error(risk, "use a published ceremony's file, or `snarkjs powersoftau contribute` to it")
    if file.secrets != file.contributions[-1].after:
        raise file.source.error("its first points are not those of its last contribution", _ANOTHER)
    if flaw := flaw_among(file.secrets._asdict()):
        raise file.source.error(flaw, _ANOTHER)
    if risk:
        refuse_or_warn(path, risk, insecure_key)
    return file


def lagrange_basis(work: Piecewise, file: PowersFile, name: str, size: int) -> PointVector:
    """The Lagrange polynomials of a domain at tau, times the section's factor."""
    if file.lagrange:
        return read_points(work, file.lagrange[name], file.curve, range(size - 1, 2 * size - 1))
    powers = read_points(work, file.powers[name], file.curve, range(size))
    return work.interpolate(powers, root_of(size, file.curve))


def prepare(powers: AnyPath, path: AnyPath, *, device: str | Device = "auto", progress: bool = False) -> Path:
    """Writes a .ptau with the Lagrange bases of every size added, which spare `setup` its NTTs. Returns the path."""
    file = open_powers(powers, insecure_key=True)
    curve = file.curve
    if file.power >= curve.two_adicity:
        remedy = "`groth16 setup` takes it as it is; or cut it with `snarkjs powersoftau truncate`"
        raise file.source.error(f"has power {file.power}, and at most {curve.two_adicity - 1} can be prepared", remedy)
    costs = {name: _G2_COST if name.endswith("_g2") else 1 for name in file.powers}
    total = sum(costs[name] * sum(lagrange_sizes(section.count)) for name, section in file.powers.items())
    with (
        writing_in_background(path, Kind.PTAU, [powers]) as output,
        steps_bar("preparing the powers", total, progress) as bar,
    ):
        _spare_other_ceremony(path, file)
        work = Piecewise(get_device(device), bar.update)
        output.put(ptau.encode_start(curve, file.power, prepared=True))
        for number in (*ptau.POWER_SECTIONS.values(), ptau.BETA_G2, ptau.RECORD):
            output.put_each(copied_section(file.source, number, file.container.section(number, "powers")))
        for name, section in file.powers.items():
            sizes = lagrange_sizes(section.count)
            output.put(section_header(ptau.LAGRANGE_SECTIONS[name], sum(sizes) * section.point_bytes))
            points = read_points(work, section, curve, range(sizes[-1]))
            for size in sizes:
                basis = points[:size].copy() if size < len(points) else points
                work.weighted(costs[name] * size).interpolate(basis, root_of(size, curve))
                for chunk in stored_chunks(work, basis):
                    output.put(chunk)
            del points, basis
    return Path(path)


def _spare_other_ceremony(path: AnyPath, file: PowersFile) -> None:
    if os.path.isfile(path) and kind_of(path) is Kind.PTAU:
        try:
            present = open_ptau(path)
        except InputError:  # such as what an interrupted snarkjs leaves
            return
        if present.contributions != file.contributions or present.power > file.power:
            raise file_error(path, "holds other powers, which would be lost", "choose another name, or remove it")


def geometric_sums(work: Piecewise, curve: Curve, size: int, terms: int, shift: int) -> Factors:
    """1 + x + ... + x^(terms - 1) at each x of a domain times `shift`: the NTT of that many powers of the shift."""
    field = fields_of(curve).Fr
    root = root_of(size, curve)
    x = work.powers(field, root, shift)
    x_to_terms = work.powers(field, pow(root, terms, curve.r), pow(shift, terms, curve.r))
    return lambda piece: (x_to_terms(piece) - 1) / (x(piece) - 1)


def combination(work: Piecewise, pieces: Iterable[tuple[slice, PointVector]], scalars: Factors) -> Any:
    """The MSM of at least one piece."""
    return sum(work.msm(points, lambda _, piece=piece: scalars(piece)) for piece, points in pieces)  # type: ignore[misc]


def check_powers(path: AnyPath, *, device: str | Device = "auto", progress: bool = False) -> int:
    """Raises InputError unless a .ptau's points are the powers that they claim to be. Returns how many it has.

    They are those of its last contribution. That each contribution follows from the one before is snarkjs's to test.
    """
    file = open_powers(path, insecure_key=True)
    g1, g2 = (group.generator for group in groups_of(file.curve))
    tau_g1, tau_g2, _, beta_g1, beta_g2 = file.secrets
    if not (same_ratio((g1, tau_g1), (g2, tau_g2)) and same_ratio((g1, beta_g1), (g2, beta_g2))):
        raise file.source.error("its tau or beta in G1 does not match that in G2", _ANOTHER)
    sections = [*file.powers.values(), *file.lagrange.values()]
    with bytes_bar("checking the powers", sum(each.end - each.offset for each in sections), progress) as bar:
        for name in file.powers:
            _check_section(Piecewise(get_device(device), bar.update), file, name)
    return 1 + sum(each.count for each in sections)


def _check_section(work: Piecewise, file: PowersFile, name: str) -> None:
    """By sums of point i times rho^i, for a secret rho. Each prefix's sum must equal one over its Lagrange basis."""
    curve = file.curve
    section = file.powers[name]
    rho = 2 + secrets.randbelow(curve.r - 2)

    def weighted_sum(section: PointSection, places: range, scalars: Factors) -> Any:
        total = combination(work, checked_pieces(work, section, curve, places), scalars)
        work.advance(len(places) * section.point_bytes)
        return total

    total: Any = 0
    for size in lagrange_sizes(section.count):
        added = range(size // 2, min(size, section.count))
        total += weighted_sum(section, added, work.powers(fields_of(curve).Fr, rho, pow(rho, added.start, curve.r)))
        if file.lagrange and size <= 2**curve.two_adicity:  # no key uses a larger basis, which has another form
            weights = geometric_sums(work, curve, size, added.stop, rho)
            if weighted_sum(file.lagrange[name], range(size - 1, 2 * size - 1), weights) != total:
                fault = f"section {name} and its prepared points of size {size:,} do not match"
                raise file.source.error(fault, _ANOTHER)

    first, last = (read_points(work, section, curve, range(at, at + 1))[0] for at in (0, section.count - 1))
    shifted = total - last * pow(rho, section.count - 1, curve.r), (total - first) * pow(rho, -1, curve.r)
    g1, g2 = (group.generator for group in groups_of(curve))
    if name == "tau_g2":
        follows = same_ratio((g1, file.secrets.tau_g1), shifted)
    else:
        follows = same_ratio(shifted, (g2, file.secrets.tau_g2))
    if not follows:
        raise file.source.error(f"the points of section {name} are not successive powers of tau", _ANOTHER)
