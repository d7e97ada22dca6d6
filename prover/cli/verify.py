"""`groth16 verify`."""

from typing import Annotated

from typer import Option

from prover.cli.console import report
from prover.cli.options import input_file
from prover.errors import ProofError

InsecureKey = Annotated[
    bool, Option("--insecure-key", help="Accept a key for which anyone can forge proofs. For tests only.")
]


def verify(
    vkey: Annotated[str, input_file("VKEY", "A verifying key (snarkjs's, bellman's or arkworks'), or a proving key.")],
    public: Annotated[str, input_file("PUBLIC", "The public signals: a JSON list, or one for each proof.")],
    proof: Annotated[str, input_file("PROOF", "snarkjs's JSON or a list of them, or points in bytes or hex.")],
    insecure_key: InsecureKey = False,
) -> None:
    """Check a proof, or several."""
    from prover.files.source import file_error, printable
    from prover.formats.curves import require_same_curve
    from prover.formats.detect import Kind, kind_of
    from prover.formats.proofs import read_proofs, read_publics
    from prover.protocol.verification.given import load_verifier
    from prover.protocol.verification.verifier import proof_flaw

    verifier = load_verifier(vkey, insecure_key)
    key = verifier.key
    if kind_of(public) is Kind.PROOF_JSON:  # If it holds no signals, this says that the arguments are swapped.
        read_publics(public, key.curve)
    proofs = read_proofs(proof, key.curve)
    require_same_curve(proof, proofs[0].curve, vkey, key.curve)
    publics = read_publics(public, key.curve, expected=len(proofs) * len(key.ic))
    if len(publics) != len(proofs):
        cause = f"has the public signals of {_proofs(len(publics))}, but {printable(proof)} has {_proofs(len(proofs))}"
        raise file_error(public, cause, "give a JSON list with one list for each proof")
    for signals in publics:
        if len(signals) != len(key.ic) - 1:
            cause = f"has {len(signals):,} public signals for a proof, but {printable(vkey)} takes {len(key.ic) - 1:,}"
            raise file_error(public, cause, "use those that were written with the proof, and the same circuit's key")

    failures = [index for index, valid in enumerate(verifier.verify_all(proofs, publics)) if not valid]
    if failures:
        reason = f"; check that {printable(vkey)} and {printable(public)} belong to it"
        if flaw := proof_flaw(proofs[failures[0]]):
            reason = f": {'in the first, ' * (len(failures) > 1)}{flaw}; get the proof again"
        raise ProofError(f"{printable(proof)}: {_subject(failures, len(proofs))} not verify{reason}")
    report("the proof is valid" if len(proofs) == 1 else f"all {_proofs(len(proofs))} are valid")


def _proofs(count: int) -> str:
    return f"{count:,} proof{'s' * (count != 1)}"


def _subject(failures: list[int], total: int) -> str:
    from prover.display import listed

    if total == 1:
        return "the proof does"
    return (
        f"{len(failures):,} of {_proofs(total)} (at index {listed(failures)}) {'does' if len(failures) == 1 else 'do'}"
    )
