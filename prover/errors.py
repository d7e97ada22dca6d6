"""What can go wrong, as callers see it. Messages are one line, and never hold a witness value."""

from collections.abc import Sequence


class InputError(ValueError):
    """A file or argument that cannot be used. The command exits with 2."""


class ProofError(Exception):
    """A well-formed proof that does not verify, or a witness that gives one. The command exits with 1."""


class UnsatisfiedError(ProofError):
    """A witness that is seen to break a constraint."""

    def __init__(self, message: str, constraint: int) -> None:
        super().__init__(message, constraint)
        self.constraint = constraint

    def __str__(self) -> str:
        return str(self.args[0])


class ClosedError(RuntimeError):
    """The prover was closed."""


class ForgeableKeyWarning(UserWarning):
    """The key lets anyone forge proofs."""


class DerivedKeyWarning(UserWarning):
    """A derived key is stale, damaged or unfit, and proofs are made without it."""


class BatchError(Exception):
    """Some witnesses of a batch failed. `results` holds the proof or the error of each one, in order."""

    def __init__(self, results: Sequence[object]) -> None:
        super().__init__(results)
        self.results = results

    def __str__(self) -> str:
        failures = [(i, result) for i, result in enumerate(self.results) if isinstance(result, Exception)]
        return (
            f"{len(failures)} of {len(self.results)} witnesses failed, first number {failures[0][0]}: {failures[0][1]}"
        )
