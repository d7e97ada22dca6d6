"""What a field's primitives become on a GPU."""

from field.codegen.formulas import FORMULAS
from field.codegen.ptx import inline_assembly
from field.fields import FieldType

_OPERATIONS = "add", "sub", "mul", "square"


def ptx_of(field: FieldType, operation: str) -> list[str]:
    """The PTX instructions that compute "add", "sub", "mul" or "square" on 32-bit words. It needs no GPU."""
    if not isinstance(field, FieldType) or operation not in _OPERATIONS:
        raise ValueError(f"ptx_of takes a field and one of {', '.join(_OPERATIONS)}, not {field!r} and {operation!r}")
    block = inline_assembly(FORMULAS[field.degree][operation], field.modulus, field.component_limbs)
    return [line for line in block.splitlines() if not line.startswith(("{", "}", ".reg", "mov.b64"))]
