"""Which circuit, and which rules for its challenges: Filecoin's kinds of proof, sector sizes and registered proofs."""

import hashlib
from dataclasses import dataclass
from typing import Literal, get_args

from field.integers import ceil_div
from field.parameters import BLS12_381
from prover.errors import InputError

CURVE = BLS12_381
Kind = Literal["porep", "window", "winning", "snap"]
KINDS: tuple[Kind, ...] = get_args(Kind)
TITLES = {"porep": "PoRep", "window": "WindowPoSt", "winning": "WinningPoSt", "snap": "SnapDeals"}

NODE_BYTES = 32
DRG_PARENTS, EXPANDER_PARENTS = 6, 8
PARENTS = DRG_PARENTS + EXPANDER_PARENTS
LABEL_PARENTS = 37
"""A label hashes its parents' labels, repeated until there are this many."""

SIZE_NAMES = {2 << 10: "2KiB", 8 << 20: "8MiB", 512 << 20: "512MiB", 32 << 30: "32GiB", 64 << 30: "64GiB"}
SECTOR_SIZES = tuple(SIZE_NAMES)


def kind_named(name: str) -> Kind:
    if name in KINDS:
        return name
    if str(name).lower().startswith(("aggregat", "ni-", "niporep", "non-interactive")):
        remedy = "a list of statements makes it an aggregate, and registered proofs 15 to 19 are non-interactive"
        raise InputError(f"{str(name)[:40]!r} is of kind porep: {remedy}")
    raise InputError(f"{str(name)[:40]!r} is not a kind of proof: choose one of {', '.join(KINDS)}")


def sector_size_named(size: int | str) -> int:
    """The bytes of a sector size given as 34359738368, "32GiB" or "32G"."""
    text = str(size).replace(" ", "").lower()
    for known, name in SIZE_NAMES.items():
        if text in (str(known), name.lower(), name[:-2].lower()):
            return known
    raise InputError(f"{str(size)[:40]!r} is not a sector size: choose one of {', '.join(SIZE_NAMES.values())}")


@dataclass(frozen=True)
class Shape:
    """All that fixes a circuit, and so its key. The API version changes only which nodes are challenged."""

    kind: Kind
    sector_size: int

    def __post_init__(self) -> None:
        kind_named(self.kind)
        object.__setattr__(self, "sector_size", sector_size_named(self.sector_size))

    def __str__(self) -> str:
        return f"{SIZE_NAMES[self.sector_size]} {TITLES[self.kind]}"

    def _by_size(self, *values: int) -> int:
        return values[SECTOR_SIZES.index(self.sector_size)]

    @property
    def nodes(self) -> int:
        return self.sector_size // NODE_BYTES

    @property
    def node_bits(self) -> int:
        """Of a node's index. The binary data tree has this many levels."""
        return self.nodes.bit_length() - 1

    @property
    def arities(self) -> tuple[int, ...]:
        """Of each level of a Poseidon tree, from the leaves up."""
        return (8,) * (self.node_bits // 3) + (2,) * (self.node_bits % 3)

    @property
    def data_arities(self) -> tuple[int, ...]:
        return (2,) * self.node_bits

    @property
    def subtrees(self) -> int:
        """How many of the top levels Filecoin stores apart from the rest. Only encodings and names show it."""
        return self._by_size(0, 0, 0, 1, 2)

    @property
    def layers(self) -> int:
        """Of PoRep's labels."""
        return self._by_size(2, 2, 2, 11, 11)

    @property
    def sectors(self) -> int:
        """In a PoSt circuit. WinningPoSt's holds its one sector 66 times."""
        return 66 if self.kind == "winning" else self._by_size(2, 2, 2, 2349, 2300)

    @property
    def challenges(self) -> int:
        """In a partition of PoRep or SnapDeals, or in one of a PoSt circuit's `sectors`."""
        porep, snap = self._by_size(2, 2, 2, 18, 18), self._by_size(10, 10, 86, 86, 86)
        return {"porep": porep, "snap": snap, "window": 10, "winning": 1}[self.kind]

    @property
    def paths(self) -> int:
        """In one sector's vanilla PoSt."""
        return self.sectors if self.kind == "winning" else self.challenges

    def partitions(self, sectors: int = 1) -> int:
        """How many SNARKs make the whole proof. Only WindowPoSt's count depends on its sectors.

        A non-interactive PoRep has more: see `RegisteredProof.partitions`.
        """
        porep, snap = self._by_size(1, 1, 1, 10, 10), self._by_size(1, 4, 16, 16, 16)
        return {"porep": porep, "snap": snap, "window": ceil_div(sectors, self.sectors), "winning": 1}[self.kind]

    @property
    def partition_bits(self) -> int:
        """The top bits of a SnapDeals challenge, which are its partition's number."""
        return self.partitions().bit_length() - 1

    @property
    def apex_leaves(self) -> int:
        """SnapDeals hashes the top of its partition's data tree once, from a row of this many nodes."""
        return self._by_size(8, 128, 128, 128, 128)

    @property
    def h_choices(self) -> tuple[int, ...]:
        """What SnapDeals' circuit allows for h: how many top bits of a node's index choose its encoding factor."""
        return (1,) * 6 if self.sector_size == SECTOR_SIZES[0] else (7, 8, 9, 10, 11, 12)

    @property
    def h(self) -> int:
        return self.h_choices[3]

    @property
    def key_name(self) -> str:
        """As cuzk and Curio call the key: porep-32g, wpost-32g, winning-32g, snap-64g."""
        return f"{'wpost' if self.kind == 'window' else self.kind}-{SIZE_NAMES[self.sector_size][:-2].lower()}"

    @property
    def parameter_id(self) -> str:
        """The name of Filecoin's key files, before .params and .vk. It hashes Rust's description of the circuit."""
        tree = f"merkletree-poseidon_hasher-{('8-0-0', '8-8-0', '8-8-2')[self.subtrees]}"
        if self.kind == "porep":
            prefix = f"stacked-proof-of-replication-{tree}-sha256_hasher"
            base = f"drgraph::BucketGraph{{size: {self.nodes}; degree: {DRG_PARENTS}; hasher: poseidon_hasher}}"
            graph = f"stacked_graph::StackedGraph{{expansion_degree: {EXPANDER_PARENTS} base_graph: {base} }}"
            challenges = f"LayerChallenges {{ layers: {self.layers}, max_count: {self.challenges} }}"
            text = f"layered_drgporep::PublicParams{{ graph: {graph}, challenges: {challenges}, tree: {tree} }}"
        elif self.kind == "snap":
            prefix = f"empty-sector-update-{tree}"
            text = f"empty_sector_update::PublicParams{{ sector_nodes: {self.nodes} }}"
        else:
            prefix = f"proof-of-spacetime-fallback-{tree}"
            counts = f"challenge_count: {self.challenges}, sector_count: {self.sectors}"
            text = f"FallbackPoSt::PublicParams{{sector_size: {self.sector_size}, {counts}}}"
        return f"v28-{prefix}-{hashlib.sha256(text.encode()).hexdigest()}"


SHAPES = tuple(Shape(kind, size) for kind in KINDS for size in SECTOR_SIZES)


@dataclass(frozen=True)
class RegisteredProof:
    """An entry of one of Filecoin's three lists: of seals, of PoSts and of sector updates."""

    shape: Shape
    number: int
    name: str
    api_version: Literal["1.0.0", "1.1.0", "1.2.0"]

    @property
    def synthetic(self) -> bool:
        return "Synthetic" in self.name

    @property
    def non_interactive(self) -> bool:
        """A seal whose challenges follow from comm_r, and whose proof is the aggregate of its partitions."""
        return "NonInteractive" in self.name

    def has_version(self, api_version: str) -> bool:
        return api_version in (self.api_version, self.api_version.removesuffix(".0"))

    def partitions(self, sectors: int = 1) -> int:
        return self.shape._by_size(13, 13, 13, 126, 126) if self.non_interactive else self.shape.partitions(sectors)

    @property
    def porep_id(self) -> bytes:
        """Seeds a seal's graph and its replica id."""
        return self.number.to_bytes(NODE_BYTES, "little")


REGISTERED_PROOFS = tuple(
    RegisteredProof(Shape(kind, size), first + i, name.format(SIZE_NAMES[size]), version)  # type: ignore[arg-type]
    for kind, first, name, version in (
        ("porep", 0, "StackedDrg{}V1", "1.0.0"),
        ("porep", 15, "StackedDrg{}V1_2_Feat_NonInteractivePoRep", "1.2.0"),
        ("porep", 10, "StackedDrg{}V1_1_Feat_SyntheticPoRep", "1.2.0"),
        ("porep", 5, "StackedDrg{}V1_1", "1.1.0"),
        ("winning", 0, "StackedDrgWinning{}V1", "1.0.0"),
        ("window", 5, "StackedDrgWindow{}V1", "1.0.0"),
        ("window", 10, "StackedDrgWindow{}V1_2", "1.2.0"),
        ("snap", 0, "StackedDrg{}V1", "1.1.0"),
    )
    for i, size in enumerate(SECTOR_SIZES)
)
"""The last entry of each shape is its usual one, and likewise for each of its API versions."""


def registered_proof(kind: str, which: int | str) -> RegisteredProof:
    """The entry with this number, or this name in filecoin-proofs-api."""
    kind = kind_named(kind)
    for entry in REGISTERED_PROOFS:
        if entry.shape.kind == kind and str(which) in (str(entry.number), entry.name):
            return entry
    numbers = sorted(entry.number for entry in REGISTERED_PROOFS if entry.shape.kind == kind)
    raise InputError(f"{str(which)[:60]!r} is no registered {TITLES[kind]} proof: give {numbers[0]} to {numbers[-1]}")


def registered_proof_for(shape: Shape, api_version: str | None = None) -> RegisteredProof:
    """The entry for an API version such as "1.2", or else the one in use today. PoRep's 1.2 is synthetic."""
    entries = [entry for entry in REGISTERED_PROOFS if entry.shape == shape]
    for entry in reversed(entries):
        if api_version is None or entry.has_version(api_version):
            return entry
    versions = " or ".join(sorted({entry.api_version for entry in entries}))
    raise InputError(f"{TITLES[shape.kind]} has no API version {str(api_version)[:20]!r}: choose {versions}")
