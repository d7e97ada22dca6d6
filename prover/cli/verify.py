"""`groth16 verify`."""

from typing import Annotated

from typer import Argument

_LISTED_FAILURES = 10


def verify(
    vkey: Annotated[str, Argument(metavar="VKEY", help="A verification_key.json, a .vk, a .zkey or a .params.")],
    public: Annotated[str, Argument(metavar="PUBLIC", help="The public signals: a JSON list, or one for each proof.")],
    proof: Annotated[str, Argument(metavar="PROOF", help="snarkjs's JSON, or 192-byte proofs end to end.")],
) -> None:
    """Check a proof, or several end to end."""
    from prover.errors import ProofError
    from prover.files.source import file_error, printable
    from prover.formats.curves import require_same_curve
    from prover.formats.proofs import read_proofs, read_publics
    from prover.protocol.forgery import load_verifying_key
    from prover.protocol.verify import Verifier, proof_flaw

    key = load_verifying_key(vkey)
    proofs = read_proofs(proof, key.curve)
    require_same_curve(proof, proofs[0].curve, vkey, key.curve)
    publics = read_publics(public, key.curve)
    if len(publics) != len(proofs):
        cause = f"has the public signals of {_proofs(len(publics))}, but {printable(proof)} has {_proofs(len(proofs))}"
        raise file_error(public, cause, "give a JSON list with one list for each proof")
    for signals in publics:
        if len(signals) != len(key.ic) - 1:
            cause = f"has {len(signals):,} public signals for a proof, but {printable(vkey)} takes {len(key.ic) - 1:,}"
            raise file_error(public, cause, "use those that were written with the proof, and the same circuit's key")
    verifier = Verifier(key, printable(vkey))

    failures = [index for index, valid in enumerate(verifier.verify_all(proofs, publics)) if not valid]
    if failures:
        reason = f"; check that {printable(vkey)} and {printable(public)} belong to it"
        if flaw := proof_flaw(proofs[failures[0]]):
            reason = f": {'in the first, ' * (len(failures) > 1)}{flaw}; get the proof again"
        raise ProofError(f"{printable(proof)}: {_subject(failures, len(proofs))} not verify{reason}")
    print("the proof is valid" if len(proofs) == 1 else f"all {_proofs(len(proofs))} are valid")


def _proofs(count: int) -> str:
    return f"{count:,} proof{'s' * (count != 1)}"


def _subject(failures: list[int], total: int) -> str:
    if total == 1:
        return "the proof does"
    listed = ", ".join(map(str, failures[:_LISTED_FAILURES])) + ", ..." * (len(failures) > _LISTED_FAILURES)
    return f"{len(failures):,} of {_proofs(total)} (at index {listed}) {'does' if len(failures) == 1 else 'do'}"
