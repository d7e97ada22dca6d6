"""For circom's users: witnesses from a circuit's .wasm, and verifiers for the EVM. None of it needs Numba to load."""

from typing import TYPE_CHECKING

from field.lazy import lazy_names

if TYPE_CHECKING:
    from prover.circom.calculator import WitnessCalculator
    from prover.circom.evm import calldata, verifier_contract
    from prover.circom.inputs import read_inputs

__getattr__, __dir__, __all__ = lazy_names(__name__)
