"""Operators and functions on field elements, for kernels on both devices.

Numba keeps values in registers. On CUDA a primitive is inline PTX, but a product of six limbs or more is a call, since
a point addition would outgrow the instruction cache. On the CPU a product is a call into a library that is compiled
once, since inlining it everywhere would take minutes. The hottest loops ask for theirs to be inlined on both.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock

from field.codegen import formulas, native, ptx
from field.codegen.formulas import FORMULAS, Formula, component_count
from field.device.compiling.cpu_compiler import LINKERS, load_library
from field.device.kinds import I64, LIMB, WORD, from_limbs, limbs_of, on_gpu, overload
from field.device.language import device_function
from field.fields import DECLARED, Element, FieldType, fields_of, layout_of

Limbs = list[ir.Value]

_CALLED_LIMBS = 6


def _symbol(field: FieldType, name: str) -> str:
    return f"groth16_{field.symbol}_{name}"


def _library_function(module: ir.Module, field: FieldType, name: str) -> ir.Function:
    """void f(result *, argument *, ...)"""
    pointers = [layout_of(field).as_pointer()] * (1 + component_count(FORMULAS[field.degree][name]) // field.degree)
    function = cgutils.get_or_insert_function(module, ir.FunctionType(ir.VoidType(), pointers), _symbol(field, name))
    function.attributes.add("nounwind")
    return function


def _called_on_cpu(field: FieldType) -> list[str]:
    """Sums are inlined, since they cost less than the call."""
    return [name for name in FORMULAS[field.degree] if name not in ("add", "sub", "complement")]


def _build_library(field: FieldType) -> ir.Module:
    module = ir.Module()
    for name in _called_on_cpu(field):
        function = _library_function(module, field, name)
        builder = ir.IRBuilder(function.append_basic_block())
        size, formula = field.component_limbs, FORMULAS[field.degree][name]
        parts = [builder.gep(at, [WORD(0), WORD(i * size)]) for at in function.args[1:] for i in range(field.degree)]
        result = native.lower_in_memory(builder, formula, field.modulus, size, parts)
        builder.store(from_limbs(builder, layout_of(field), result), function.args[0])
        builder.ret_void()
    return module


_libraries: set[str] = set()


def load_field_library(field: FieldType) -> None:
    with global_compiler_lock:
        if field.symbol not in _libraries:
            _libraries.add(field.symbol)  # first, since the library's own code names it too
            try:
                symbols = [_symbol(field, name) for name in _called_on_cpu(field)]
                load_library(field.symbol, __name__, symbols, lambda: _build_library(field))
            except BaseException:
                _libraries.discard(field.symbol)
                raise


def _link_fields(code: bytes) -> None:
    for field in list(DECLARED.values()):
        if _symbol(field, "").encode() in code:
            load_field_library(field)


LINKERS.append(_link_fields)


def _inline_ptx(builder: ir.IRBuilder, field: FieldType, formula: Formula, limbs: Limbs, results: int = 1) -> ir.Value:
    text, outputs = ptx.inline_assembly(formula, field.modulus, field.component_limbs), results * field.limbs
    signature = ir.FunctionType(ir.LiteralStructType([LIMB] * outputs), [LIMB] * len(limbs))
    return builder.call(ir.InlineAsm(signature, text, ",".join(["=l"] * outputs + ["l"] * len(limbs))), limbs)


def _called_ptx(builder: ir.IRBuilder, field: FieldType, name: str, limbs: Limbs) -> ir.Value:
    signature = ir.FunctionType(layout_of(field), [LIMB] * len(limbs))
    function = cgutils.get_or_insert_function(builder.module, signature, _symbol(field, name))
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        for attribute in ("noinline", "nounwind", "readnone"):
            function.attributes.add(attribute)
        body = ir.IRBuilder(function.append_basic_block())
        body.ret(_inline_ptx(body, field, FORMULAS[field.degree][name], list(function.args)))
    return builder.call(function, limbs)


def _lower(builder: ir.IRBuilder, field: FieldType, name: str, values: list[ir.Value], inline: bool) -> ir.Value:
    limbs = [limb for value in values for limb in limbs_of(builder, value)]
    formula = FORMULAS[field.degree][name]
    if on_gpu(builder):
        if inline or field.limbs < _CALLED_LIMBS:
            return _inline_ptx(builder, field, formula, limbs)
        return _called_ptx(builder, field, name, limbs)
    if name not in _called_on_cpu(field) or (inline and field.degree == 1 and name != "cross"):
        result = native.lower(builder, formula, field.modulus, field.component_limbs, limbs)
        return from_limbs(builder, layout_of(field), result)
    load_field_library(field)
    slots = [cgutils.alloca_once(builder, layout_of(field))]
    slots += [cgutils.alloca_once_value(builder, value) for value in values]
    builder.call(_library_function(builder.module, field, name), slots)
    # Limb by limb: LLVM would merge plain loads into vector ones, which stall on the narrower stores just made.
    pointers = [builder.gep(slots[0], [WORD(0), WORD(i)]) for i in range(field.limbs)]
    return from_limbs(builder, layout_of(field), [builder.load_atomic(limb, "unordered", 8) for limb in pointers])


def _primitive(name: str, *operands: Any, inline: bool = True) -> Any:
    field = operands[0]
    if isinstance(field, FieldType) and all(operand == field for operand in operands):
        return field(*operands), lambda context, builder, _, args: _lower(builder, field, name, list(args), inline)


_add = extending.intrinsic(lambda typer, a, b: _primitive("add", a, b))
_sub = extending.intrinsic(lambda typer, a, b: _primitive("sub", a, b))
_mul = extending.intrinsic(lambda typer, a, b: _primitive("mul", a, b, inline=False))
_cross = extending.intrinsic(lambda typer, a, b, c, d: _primitive("cross", a, b, c, d))


@extending.intrinsic
def square(typer: Any, a: Any) -> Any:
    return _primitive("square", a, inline=False)


inline_product = extending.intrinsic(lambda typer, a, b: _primitive("mul", a, b))
inline_square = extending.intrinsic(lambda typer, a: _primitive("square", a))
"""For a hot loop with few enough products that they fit the instruction cache. A CPU still calls those in Fp2."""


@extending.intrinsic
def loose_products(typer: Any, shared: Any, a: Any, b: Any) -> Any:
    """shared * a and shared * b. In Fp the shared factor saves up to a tenth of the multiplications.

    Either may be too large by p. Such a *loose* value may only be a factor, or be made exact by adding zero.
    """
    pair = types.UniTuple(a, 2)

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        limbs = [limb for value in args for limb in limbs_of(builder, value)]
        if a.degree == 2:
            limbs = [
                x for other in args[1:] for x in limbs_of(builder, _lower(builder, a, "mul", [args[0], other], False))
            ]
        elif on_gpu(builder):
            limbs = limbs_of(builder, _inline_ptx(builder, a, formulas.loose_products, limbs, results=2))
        else:
            limbs = native.lower(builder, formulas.loose_products, a.modulus, a.limbs, limbs)
        return from_limbs(builder, context.get_value_type(pair), limbs)

    return pair(a, a, a), codegen


_complement = extending.intrinsic(lambda typer, a: _primitive("complement", a))


def negate_nonzero(a: Element) -> Element:
    """-a, in half the instructions where the field is prime."""
    return -a


overload(negate_nonzero)(lambda a: (lambda a: _complement(a)) if a.degree == 1 else (lambda a: -a))


@extending.intrinsic
def times_prepared(typer: Any, a: Any, b: Any, lowered_b: Any) -> Any:
    """a * b in a prime field, given also b * `lowering(field)`. On CUDA that saves a sixth of the multiplications."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        if not on_gpu(builder):
            return _lower(builder, a, "mul", list(args[:2]), inline=False)
        return _inline_ptx(builder, a, ptx.prepared_product, [x for value in args for x in limbs_of(builder, value)])

    return a(a, a, a), codegen


def lowering(field: FieldType) -> int:
    return pow(2, -ptx.prepared_shift(field.limbs), field.modulus)


def constant(components: Callable[[FieldType], tuple[int, ...]]) -> Any:
    """Returns a function from an element to a constant of its field, whose raw limbs hold `components(field)`."""

    @extending.intrinsic
    def like(typer: Any, field: Any) -> Any:
        raw = [*components(field), 0][: field.degree]
        limbs = [LIMB(value >> 64 * i & 2**64 - 1) for value in raw for i in range(field.component_limbs)]
        return field(field), lambda context, builder, signature, args: ir.Constant(layout_of(field), limbs)

    return like


def field_constant(components: Callable[[FieldType], tuple[int, ...]]) -> Any:
    """The same for the element whose value is `components(field)`: its limbs are in Montgomery form."""
    return constant(lambda field: tuple(value * field.radix % field.modulus for value in components(field)))


zero_like = constant(lambda field: (0,))
modulus_like = constant(lambda field: (field.modulus,) * field.degree)
one_like = field_constant(lambda field: (1,))
plain_one_like = constant(lambda field: (1,))
"""A product by it leaves Montgomery form."""
radix_like = field_constant(lambda field: (field.radix,))
"""A product by it enters Montgomery form."""


@extending.intrinsic
def scalar_bits(typer: Any, like: Any) -> Any:
    """The length of r, on the curve of this element's field."""
    return I64(like), lambda context, builder, signature, args: LIMB(like.scalars.bits)


def _all_zero(builder: ir.IRBuilder, limbs: Limbs) -> ir.Value:
    merged = limbs[0]
    for limb in limbs[1:]:
        merged = builder.or_(merged, limb)
    return builder.icmp_unsigned("==", merged, LIMB(0))


@extending.intrinsic
def is_zero(typer: Any, a: Any) -> Any:
    return types.boolean(a), lambda context, builder, signature, args: _all_zero(builder, limbs_of(builder, args[0]))


@extending.intrinsic
def _equal(typer: Any, a: Any, b: Any) -> Any:
    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        pairs = zip(limbs_of(builder, args[0]), limbs_of(builder, args[1]), strict=True)
        return _all_zero(builder, [builder.xor(x, y) for x, y in pairs])

    return types.boolean(a, b), codegen


@extending.intrinsic
def raw_below(typer: Any, a: Any, b: Any) -> Any:
    """Whether the limbs of a, read as an integer, are less than those of b. In Fp2, for both components."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        pairs = list(zip(limbs_of(builder, args[0]), limbs_of(builder, args[1]), strict=True))
        every = cgutils.true_bit
        for start in range(0, a.limbs, a.component_limbs):
            below = cgutils.false_bit
            for x, y in pairs[start : start + a.component_limbs]:
                below = builder.select(builder.icmp_unsigned("==", x, y), below, builder.icmp_unsigned("<", x, y))
            every = builder.and_(every, below)
        return every

    return types.boolean(a, a), codegen


@extending.intrinsic
def raw_bits(typer: Any, a: Any, start: Any, count: Any) -> Any:
    """Bits start .. start + count - 1 of the limbs, for count < 64. Bits past the end are zero."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        index, shift = builder.lshr(args[1], LIMB(6)), builder.and_(args[1], LIMB(63))
        limbs, low, high = limbs_of(builder, args[0]), LIMB(0), LIMB(0)
        for i, (limb, following) in enumerate(zip(limbs, [*limbs[1:], LIMB(0)], strict=True)):
            here = builder.icmp_unsigned("==", index, LIMB(i))  # selects, since registers cannot be indexed
            low, high = builder.select(here, limb, low), builder.select(here, following, high)
        high = builder.shl(builder.shl(high, LIMB(1)), builder.sub(LIMB(63), shift))
        mask = builder.sub(builder.shl(LIMB(1), args[2]), LIMB(1))
        return builder.and_(builder.or_(builder.lshr(low, shift), high), mask)

    return I64(a, I64, I64), codegen


@extending.intrinsic
def raw_shift(typer: Any, a: Any, count: Any) -> Any:
    """The limbs shifted right by 0 to 31 bits, which takes a GPU one instruction for each 32."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        limbs, shifted = limbs_of(builder, args[0]), []
        for limb, following in zip(limbs, [*limbs[1:], LIMB(0)], strict=True):
            middle = builder.or_(builder.lshr(limb, LIMB(32)), builder.shl(following, LIMB(32)))
            low, high = builder.lshr(limb, args[1]), builder.lshr(middle, args[1])
            shifted.append(builder.or_(builder.and_(low, LIMB(2**32 - 1)), builder.shl(high, LIMB(32))))
        return from_limbs(builder, layout_of(a), shifted)

    return a(a, I64), codegen


@extending.intrinsic
def raw_element(typer: Any, field: Any, limbs: Any) -> Any:
    """An element of the first argument's field whose low limbs are a tuple of integers, below the modulus."""

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return from_limbs(builder, layout_of(field), limbs_of(builder, args[1]) + [LIMB(0)] * field.limbs)

    return field(field, types.UniTuple(I64, len(limbs))), codegen


@extending.intrinsic
def components(typer: Any, a: Any) -> Any:
    """An element of Fp2 as (c0, c1)."""
    pair = types.UniTuple(a.base, 2)

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return from_limbs(builder, context.get_value_type(pair), limbs_of(builder, args[0]))

    return pair(a), codegen


@extending.intrinsic
def from_components(typer: Any, c0: Any, c1: Any) -> Any:
    extension = fields_of(c0.curve).Fp2

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return from_limbs(builder, layout_of(extension), limbs_of(builder, args[0]) + limbs_of(builder, args[1]))

    return extension(c0, c0), codegen


def _overload_operator(function: Callable[..., Any], implementation: Callable[[Any, Any], Any]) -> None:
    overload(function)(lambda a, b: implementation if isinstance(a, FieldType) and a == b else None)


for _functions, _implementation in (
    ((operator.add, operator.iadd), lambda a, b: _add(a, b)),
    ((operator.sub, operator.isub), lambda a, b: _sub(a, b)),
    ((operator.mul, operator.imul), lambda a, b: _mul(a, b)),
    ((operator.eq,), lambda a, b: _equal(a, b)),
    ((operator.ne,), lambda a, b: not _equal(a, b)),
):
    for _function in _functions:
        _overload_operator(_function, _implementation)

overload(operator.neg)(lambda a: (lambda a: _sub(zero_like(a), a)) if isinstance(a, FieldType) else None)


def cross(a: Element, b: Element, c: Element, d: Element) -> Element:
    """a * b - c * d. In a prime field the two products share a reduction."""
    return a * b - c * d


@overload(cross)
def _choose_cross(a: Any, b: Any, c: Any, d: Any) -> Any:
    return (lambda a, b, c, d: _cross(a, b, c, d)) if a.degree == 1 else (lambda a, b, c, d: a * b - c * d)


@device_function
def power(base: Element, exponent: int) -> Element:
    """Square and multiply, for an exponent of 0 or more."""
    result = one_like(base)
    while exponent:
        if exponent & 1:
            result *= base
        base, exponent = square(base), exponent >> 1
    return result
