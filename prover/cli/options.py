"""The arguments that several commands take. Paths stay strings, since the readers and writers judge them."""

import warnings
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from prover.cli.streams import input_path, output_path


def input_file(metavar: str, description: str) -> Any:
    """An argument that names a file to read, or `-` for standard input."""
    return Argument(metavar=metavar, help=description, callback=input_path)


def output_file(metavar: str, description: str) -> Any:
    """An argument that names a file to write, or `-` for standard output."""
    return Argument(metavar=metavar, help=f"Output: {description}", callback=output_path)


Key = Annotated[str, input_file("KEY", "The proving key: snarkjs's .zkey or bellman's .params.")]
ProofOutput = Annotated[str, output_file("PROOF", "snarkjs's JSON if named *.json, or else its compressed points.")]
PublicOutput = Annotated[str, output_file("PUBLIC", "the public signals, as a JSON list.")]
R1cs = Annotated[
    str | None,
    Option(
        "--r1cs",
        metavar="FILE",
        help="The circuit's constraints. A .params needs them for a .wtns.",
        callback=input_path,
    ),
]
Device = Annotated[
    str, Option("--device", metavar="auto|cpu|cuda|cuda:N", help="Where to compute. auto is the GPU if there is one.")
]
Devices = Annotated[
    str,
    Option(
        "--device",
        metavar="auto|cpu|cuda|cuda:N|all",
        help="Where to compute. auto is the GPU if there is one, and all is every GPU of this machine.",
    ),
]
Cluster = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Prove on this Dask scheduler's workers. Device and budgets are then each one's."),
]
ExposeCluster = Annotated[
    bool,
    Option(
        "--cluster-expose-unauthenticated",
        help="Allow a --cluster without TLS, where whoever reaches it can read witnesses and run code as you.",
    ),
]
ExposeHttp = Annotated[
    bool,
    Option("--expose-token-and-witnesses", help="Allow plain HTTP beyond loopback, where the network can read both."),
]
HostMemory = Annotated[
    str | None, Option(metavar="SIZE", help="The most host memory to use, such as 64GiB. By default, what is free.")
]
GpuMemory = Annotated[
    str | None, Option(metavar="SIZE", help="The most GPU memory to use, such as 16GiB. By default, what is free.")
]
Card = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="Plan as for this GPU, within its memory: rtx-4090, or with changes, as in rtx-4090,processors=76.",
    ),
]
Transfer = Annotated[
    Literal["pageable", "register", "staged", "pinned"],
    Option(help="How data reaches the GPU. The default is the fastest; the others are there to be measured."),
]
NoOverlap = Annotated[bool, Option("--no-overlap", help="Upload and compute in turns, to measure what that costs.")]
TimelineFile = Annotated[
    str | None,
    Option("--timeline", metavar="FILE", help="Save what ran when: a chart (.png, .svg) or a Chrome trace (.json)."),
]
InsecureBlinding = Annotated[
    str | None, Option(metavar="R,S", help="Fixed blinding values, for tests. The proof will not hide the witness.")
]


def parse_blinding(text: str | None) -> tuple[int, int] | None:
    from field.parameters import CURVES

    if text is None:
        return None
    try:
        r, s = (int(part, 16 if part.strip().lower().startswith("0x") else 10) for part in text.split(","))
    except ValueError:
        r = s = -1
    if min(r, s) < 0 or max(r, s) >= max(curve.r for curve in CURVES):
        expected = "expected two whole numbers below the modulus r, with a comma between them"
        raise BadParameter(expected, param_hint="'--insecure-blinding'")
    warnings.warn("with --insecure-blinding a proof does not hide the witness; use it for tests only", stacklevel=1)
    return r, s
