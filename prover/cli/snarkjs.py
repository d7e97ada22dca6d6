"""Pointers from snarkjs's spellings to this command's."""

import shlex
from collections.abc import Sequence

_OURS = {
    "prove": ("groth16 prove", "g16p", "zpw"),
    "fullprove": ("groth16 fullprove", "g16f", "g16i"),
    "verify": ("groth16 verify", "g16v"),
    "witness": ("wtns calculate", "wc"),
    "export-vk": ("zkey export verificationkey", "zkev"),
    "export-verifier": ("zkey export solidityverifier", "zkesv"),
    "export-calldata": ("zkey export soliditycalldata", "zkesc"),
    "check": ("wtns check", "wchk"),
    "info": ("r1cs info", "ri"),
    "setup": ("groth16 setup", "zkey new", "g16s", "zkn"),
    "verify-key": ("zkey verify r1cs", "zkey verify", "zkvr", "zkv"),
    "prepare": ("powersoftau prepare phase2", "pt2"),
}
"""Each takes its files in snarkjs's order."""
_POINTERS = {
    ("zkey contribute", "zkc"): "run `groth16 contribute old.zkey new.zkey --name TEXT`, which asks for no entropy",
    ("zkey beacon", "zkb"): "run `groth16 contribute old.zkey new.zkey --beacon HEX --iterations N`",
    ("powersoftau",): "contributions to phase 1 stay with snarkjs, and `groth16 check` tests a .ptau's points",
}
_FAMILIES = "groth16", "wtns", "zkey", "r1cs", "plonk", "fflonk"


def pointer_for(arguments: Sequence[str]) -> str | None:
    """What to run instead, if these are the arguments of a snarkjs command."""
    lowered = [argument.lower() for argument in arguments]

    def spelt_as(spellings: Sequence[str]) -> list[str] | None:
        return next((words for words in map(str.split, spellings) if lowered[: len(words)] == words), None)

    for command, spellings in _OURS.items():
        if words := spelt_as(spellings):
            ours = shlex.join(["groth16", command, *arguments[len(words) :]])
            return f"`{' '.join(words)}` is snarkjs's spelling; run `{ours}`"
    for spellings, pointer in _POINTERS.items():
        if words := spelt_as(spellings):
            return f"`{' '.join(words)}` is snarkjs's; {pointer}"
    if words := spelt_as(_FAMILIES):
        return f"`{words[0]}` starts a command of snarkjs's that this program does not have; see `groth16 --help`"
    return None
