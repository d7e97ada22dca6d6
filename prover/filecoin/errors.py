"""The error that tells an operator which sectors to skip."""

from collections.abc import Iterable

from prover.errors import ProofError


class FaultError(ProofError):
    """A well-formed vanilla proof with a wrong path, label, challenge or commitment; or a false SNARK in a batch.

    `sectors` holds the number of every faulty sector, and `partition` the first faulty partition, where they are known.
    """

    def __init__(self, message: str, sectors: Iterable[int] = (), partition: int | None = None) -> None:
        super().__init__(message)
        self.sectors = tuple(sectors)
        self.partition = partition
