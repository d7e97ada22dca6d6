"""Filecoin's key files: where they lie, and whether they are mainnet's."""

import hashlib
import os
from pathlib import Path
from typing import Literal

from tqdm import tqdm

from prover.filecoin.parameters import Shape
from prover.files.source import AnyPath, Source, file_error
from prover.formats.data import KeyHeader
from prover.formats.verifying_keys import read_key_header, verifying_key_to_bytes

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
_DIGEST_DIGITS = 32
_CHUNK_BYTES = 16 << 20


def key_folder(folder: AnyPath | None = None) -> Path:
    """By default, where Lotus and Curio keep the keys."""
    return Path(folder or os.environ.get("FIL_PROOFS_PARAMETER_CACHE") or "/var/tmp/filecoin-proof-parameters")


def key_path(shape: Shape, folder: AnyPath | None = None, suffix: str = ".params") -> Path:
    return key_folder(folder) / (shape.parameter_id + suffix)


def find_key(shape: Shape, folder: AnyPath | None = None, *, verifying: bool = False) -> Path:
    """The .params. A verifier takes the .vk, where there is one."""
    paths = [key_path(shape, folder, suffix) for suffix in ((".vk", ".params") if verifying else (".params",))]
    for path in paths:
        if os.path.exists(path):
            return path
    remedy = (
        "name its folder with --keys, fetch it with `lotus fetch-params`, "
        "or make one for tests with `groth16 filecoin setup` and a --keys folder of its own"
    )
    raise file_error(paths[0].parent, f"has no key for a {shape}, {paths[0].name}", remedy)


def key_origin(shape: Shape, path: AnyPath, progress: bool = False) -> Origin:
    """Whether a .params or .vk has mainnet's digest. It is "damaged" if only its verifying key does.

    A .params starts with its .vk, so most keys need no more reading. Mainnet's is hashed once for each change to it.
    """
    if not starts_as_mainnets(shape, header := read_key_header(path)):
        return "other"
    source, whole = Source.at(path), MAINNET_DIGESTS[shape.key_name][0]
    is_vk = source.size == len(verifying_key_to_bytes(header))
    return "mainnet" if is_vk or _digest_of(source, progress) == whole else "damaged"


def starts_as_mainnets(shape: Shape, header: KeyHeader) -> bool:
    """Whether a proof that verifies under this key does so under mainnet's."""
    digest = hashlib.blake2b(verifying_key_to_bytes(header)).hexdigest()
    return digest[:_DIGEST_DIGITS] == MAINNET_DIGESTS[shape.key_name][1]


def not_mainnets(shape: Shape) -> str:
    return f"the {shape} key's digest is not mainnet's, so mainnet accepts no proof made with it"


def _digest_of(source: Source, progress: bool) -> str:
    from field.device.cache import cached  # needs Numba, which a verifier is spared

    status = source.path.stat()
    identity = f"{source.path.resolve()!r} {status.st_ino} {source.size} {source.modified_ns} {status.st_ctime_ns}"
    return cached("filecoin_key_digest", identity, lambda: _hash_file(source, progress)).hex()[:_DIGEST_DIGITS]


def _hash_file(source: Source, progress: bool) -> bytes:
    digest, label = hashlib.blake2b(), "hashing the key (first run only)"
    with tqdm(desc=label, total=source.size, unit="B", unit_scale=True, leave=False, disable=not progress) as bar:
        for start in range(0, source.size, _CHUNK_BYTES):
            digest.update(chunk := source.read(start, min(_CHUNK_BYTES, source.size - start)))
            bar.update(len(chunk))
    return digest.digest()
