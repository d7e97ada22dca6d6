"""`groth16 export-vk`."""

from pathlib import Path
from typing import Annotated

from typer import Argument


def export_vk(
    key: Annotated[str, Argument(metavar="KEY", help="A .zkey, a .params, or a verifying key to convert.")],
    file: Annotated[
        str, Argument(metavar="FILE", help="Output: snarkjs's *.json or bellman's *.vk. Otherwise, the key's own form.")
    ],
) -> None:
    """Write a key's verifying key."""
    from prover.cli.outputs import check_outputs, write_together
    from prover.files.source import printable
    from prover.formats.detect import Kind, kind_of
    from prover.formats.verifying_keys import read_key_header, verifying_key_to_bytes, verifying_key_to_json
    from prover.protocol.forgery import load_verifying_key
    from prover.protocol.verify import Verifier

    check_outputs([file], None, [key], replaceable=(Kind.VERIFYING_KEY, Kind.VERIFYING_KEY_JSON))
    verifying_key = load_verifying_key(key)
    verifier = Verifier(verifying_key, printable(key))  # It tests the subgroups.
    ending = Path(file).suffix.lower()
    if ending == ".vk" or (ending != ".json" and kind_of(key) in (Kind.PARAMS, Kind.VERIFYING_KEY)):
        content = verifying_key_to_bytes(read_key_header(key))
    else:
        content = verifying_key_to_json(verifying_key, verifier.alpha_beta.coefficients).encode()
    write_together([(file, content)])
