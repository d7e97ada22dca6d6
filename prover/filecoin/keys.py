"""Filecoin's key files: where they lie, and whether they are mainnet's."""

import hashlib
import os
from pathlib import Path
from typing import Literal

from field.device.compiling.cache import cached
from prover.filecoin.parameters import CURVE, Shape
from prover.files.output import writing
from prover.files.source import AnyPath, Readable, Source, file_error, identity
from prover.formats.bellman.params import header_size
from prover.protocol.verification.given import load_verifier
from prover.protocol.verification.verifier import Verifier

Origin = Literal["mainnet", "damaged", "other"]

MAINNET_DIGESTS = {
    "porep-2k": ("434fb1338ecfaf0f59256f30dde4968f", "dc1ade9929ade1708238f155343044ac"),
    "porep-8m": ("09e612e4eeb7a0eb95679a88404f960c", "b687beb9adbd9dabe265a7e3620813e4"),
    "porep-512m": ("6c77597eb91ab936c1cef4cf19eba1b3", "065179da19fbe515507267677f02823e"),
    "porep-32g": ("6a388072a518cf46ebd661f5cc46900a", "0c7b4aac1c40fdb7eb82bc355b41addf"),
    "porep-64g": ("1801f8a6e1b00bceb00cc27314bb5ce3", "a89884252c04c298d0b3c81bfd884164"),
    "wpost-2k": ("7610b9f82bfc88405b7a832b651ce2f6", "0e0958009936b9d5e515ec97b8cb792d"),
    "wpost-8m": ("c49499bb76a0762884896f9683403f55", "34d4feeacd9abf788d69ef1bb4d8fd00"),
    "wpost-512m": ("1a7d4a9c8a502a497ed92a54366af33f", "4dae975de4f011f101f5a2f86d1daaba"),
    "wpost-32g": ("2cf49eb26f1fee94c85781a390ddb4c8", "0f8ec542485568fa3468c066e9fed82b"),
    "wpost-64g": ("3810b7780ac0e299b22ae70f1f94c9bc", "59d2bf1857adc59a4f08fcf2afaa916b"),
    "winning-2k": ("82c88066be968bb550a05e30ff6c2413", "ffd79788d614d27919ae5bd2d94eacb6"),
    "winning-8m": ("700171ecf7334e3199437c930676af82", "79ebb55f56fda427743e35053edad8fc"),
    "winning-512m": ("827359440349fe8f5a016e7598993b79", "bd2cd62f65c1ab84f19ca27e97b7c731"),
    "winning-32g": ("d84f79a16fe40e9e25a36e2107bb1ba0", "fc02943678dd119e69e7fab8420e8819"),
    "winning-64g": ("2170a91ad5bae22ea61f2ea766630322", "6d3789148fb6466d07ee1e24d6292fd6"),
    "snap-2k": ("311f92a3e75036ced01b1c0025f1fa0c", "eadad9784969890d30f2749708c79771"),
    "snap-8m": ("5aedd2cf3e5c0a15623d56a1b43110ad", "abd80269054d391a734febdac0d2e687"),
    "snap-512m": ("c3ad7bb549470b82ad52ed070aebb4f4", "994c5b7d450ca9da348c910689f2dc7f"),
    "snap-32g": ("1b3cfd761a961543f9eb273e435a06a2", "3a6941983754737fde880d29c7094905"),
    "snap-64g": ("1a392e7b759fb18e036c7559b5ece816", "80e366df2f1011953c2d01c7b7c9ee8e"),
}
"""Of each v28 .params and .vk, from parameters.json of filecoin-project/rust-fil-proofs (MIT or Apache-2.0)."""
SRS_NAME = "v28-fil-inner-product-v1.srs"
MAINNET_SRS_DIGEST = "ae20310138f5ba81451d723f858e3797"
"""From srs-inner-product.json there."""
_DIGEST_DIGITS = 32
_MOST_VK_BYTES = 16 << 20
"""WindowPoSt's, the largest, has under 3 MiB."""
_DEFAULT_FOLDER = "/var/tmp/filecoin-proof-parameters"
_OWN_FOLDER = "keep a development key in a --keys folder of its own"
_FIND_REMEDY = (
    "name its folder with --keys, fetch it with `lotus fetch-params`, "
    "or make one for tests with `groth16 filecoin {}` and a --keys folder of its own"
)


def key_folder(folder: AnyPath | None = None) -> Path:
    """By default, where Lotus and Curio keep the keys."""
    return Path(folder or os.environ.get("FIL_PROOFS_PARAMETER_CACHE") or _DEFAULT_FOLDER)


def is_lotus_folder(folder: AnyPath) -> bool:
    """Under any name. The default counts even where the variable is set, since Lotus may run without it."""
    return any(identity(folder) == identity(lotus) for lotus in (key_folder(), _DEFAULT_FOLDER))


def development_folder(folder: AnyPath | None) -> Path:
    """Creates a folder for keys that are not mainnet's, which Lotus's must never be."""
    if is_lotus_folder(path := key_folder(folder)):
        raise file_error(path, "is Lotus's folder, which is for mainnet's keys alone", _OWN_FOLDER)
    with writing(path):
        path.mkdir(parents=True, exist_ok=True)
    return path


def key_path(shape: Shape, folder: AnyPath | None = None, suffix: str = ".params") -> Path:
    return key_folder(folder) / (shape.parameter_id + suffix)


def find_key(shape: Shape, folder: AnyPath | None = None, *, verifying: bool = False) -> Path:
    """The .params, once `vet_key` allows it. A verifier takes the .vk, where there is one."""
    paths = [key_path(shape, folder, suffix) for suffix in ((".vk", ".params") if verifying else (".params",))]
    for path in paths:
        if os.path.exists(path):
            vet_key(shape, path)
            return path
    raise file_error(paths[0].parent, f"has no key for a {shape}, {paths[0].name}", _FIND_REMEDY.format("setup"))


def find_verifier(shape: Shape, folder: AnyPath | None, public_count: int, insecure_key: bool) -> Verifier:
    verifier = load_verifier(path := find_key(shape, folder, verifying=True), insecure_key)
    if verifier.key.curve != CURVE or len(verifier.key.ic) != 1 + public_count:
        raise file_error(path, f"is not the key of a {shape}, despite its name", "fetch it again")
    return verifier


def vet_key(shape: Shape, key: Readable) -> str | None:
    """A warning if the key is a development key, or None if it starts as mainnet's does. It reads only that start.

    Raises InputError for a development key in Lotus's folder, where its proofs would be taken for good ones.
    """
    source = Source.of(key)
    if _starts_as_mainnets(shape, source):
        return None
    warning = f"the {shape} key's digest is not mainnet's, so mainnet accepts no proof made with it"
    return _unless_in_lotus_folder(source, warning)


def find_srs(folder: AnyPath | None = None) -> Path:
    """The SRS of aggregates, once `vet_srs` allows it."""
    if not os.path.exists(path := key_folder(folder) / SRS_NAME):
        raise file_error(path.parent, f"has no SRS for aggregates, {SRS_NAME}", _FIND_REMEDY.format("setup srs"))
    vet_srs(path)
    return path


def vet_srs(path: AnyPath) -> str | None:
    """As `vet_key`. The file is hashed whole, once for each change to it."""
    source = Source.at(path)
    if _digest_of(source, progress=False) == MAINNET_SRS_DIGEST:
        return None
    warning = "the SRS's digest is not mainnet's, so mainnet may accept no aggregate made with it"
    return _unless_in_lotus_folder(source, warning)


def _unless_in_lotus_folder(source: Source, warning: str) -> str:
    if is_lotus_folder(source.path.parent) or is_lotus_folder(source.path.resolve().parent):
        remedy = f"remove it and run `lotus fetch-params`, and {_OWN_FOLDER}"
        raise source.error(f"is in Lotus's folder, but {warning}", remedy)
    return warning


def key_origin(shape: Shape, path: AnyPath, progress: bool = False) -> Origin:
    """Whether a .params or .vk has mainnet's digest. It is "damaged" if only its verifying key does.

    A .params starts with its .vk, so most keys need no more reading. Mainnet's is hashed once for each change to it.
    """
    source = Source.at(path)
    if not _starts_as_mainnets(shape, source):
        return "other"
    is_vk = source.size == header_size(source.head)
    return "mainnet" if is_vk or _digest_of(source, progress) == MAINNET_DIGESTS[shape.key_name][0] else "damaged"


def _starts_as_mainnets(shape: Shape, source: Source) -> bool:
    """Whether a proof that verifies under this key does so under mainnet's."""
    vk = source.read(0, min(header_size(source.head), source.size, _MOST_VK_BYTES))
    return hashlib.blake2b(vk).hexdigest()[:_DIGEST_DIGITS] == MAINNET_DIGESTS[shape.key_name][1]


def _digest_of(source: Source, progress: bool) -> str:
    status = source.path.stat()
    version = f"{source.path.resolve()!r} {status.st_ino} {source.size} {source.modified_ns} {status.st_ctime_ns}"
    return cached("filecoin_key_digest", version, lambda: source.blake2b(progress)).hex()[:_DIGEST_DIGITS]
