"""What differs between the keys of snarkjs and of bellman."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, repr=False)
class Convention:
    name: str
    suffix: str
    """Of a proving key's file."""
    root_generator: int
    """The non-square whose powers are the domain's roots of unity. 5 and 7 give different roots from order 8 on."""
    h_basis: Literal["monomial", "odd lagrange"]
    """The polynomials that the H points commit to, which decides how the quotient is computed."""
    big_endian: bool
    """Points are plain big-endian coordinates with flags. Otherwise they are little-endian, in Montgomery form."""
    drops_absent_wires: bool
    """A wire that is not in A or B has no point in that query. Otherwise it has the point at infinity."""
    holds_matrices: bool
    """The key has A and B, so a witness alone can be proved."""

    def __repr__(self) -> str:
        return self.name


SNARKJS = Convention(
    "snarkjs", ".zkey", 5, "odd lagrange", big_endian=False, drops_absent_wires=False, holds_matrices=True
)
BELLMAN = Convention(
    "bellman", ".params", 7, "monomial", big_endian=True, drops_absent_wires=True, holds_matrices=False
)
CONVENTIONS = {convention.name: convention for convention in (SNARKJS, BELLMAN)}
