"""Long-integer arithmetic for the CPU, as LLVM IR on limbs of 64 bits."""

from collections.abc import Iterable, Iterator, Sequence

from llvmlite import ir
from numba.core import cgutils

from field.codegen.formulas import Formula
from field.device.compiling.cpu_compiler import processor_has
from field.device.kinds import LIMB, WORD, from_limbs

Number = tuple[ir.Value, ...]
"""Limbs, least significant first. LLVM takes long to see through an integer of several hundred bits."""


def _adx_row(builder: ir.IRBuilder, total: Number, factor: ir.Value, limb: ir.Value) -> Number:
    """total + factor * limb on x86's two carry flags, which LLVM never uses: over twice as fast as its own code.

    The factor is an address. The result has one limb more than it, and the total has as many, or one fewer, or none.
    """
    size = factor.type.pointee.count
    top, low, high, address = (f"${size + i}" for i in range(4))
    if total:
        lines = ["xorq {0}, {0}".format(low if len(total) > size else top)]
        for i in range(size):
            lines += [f"mulxq {8 * i}({address}), {low}, {high}", f"adcxq {low}, ${i}", f"adoxq {high}, ${i + 1}"]
    else:
        lines = [f"mulxq ({address}), $0, $1"]
        for i in range(1, size):
            lines += [f"mulxq {8 * i}({address}), {low}, ${i + 1}", f"{'adcq' if i > 1 else 'addq'} {low}, ${i}"]
    lines.append(f"adcq $$0, {top}")
    constraints = ["=&r"] * (size + 3) + ["r", "{rdx}", *map(str, range(len(total))), "~{flags}", "~{memory}"]
    signature = ir.FunctionType(ir.LiteralStructType([LIMB] * (size + 3)), [factor.type, *[LIMB] * (len(total) + 1)])
    result = builder.call(ir.InlineAsm(signature, "\n".join(lines), ",".join(constraints)), [factor, limb, *total])
    return tuple(builder.extract_value(result, i) for i in range(size + 1))


class NativeArithmetic:
    """Implements `formulas.Arithmetic`. Products go limb by limb, which LLVM turns into carry chains."""

    def __init__(self, builder: ir.IRBuilder, modulus: int, limbs: int) -> None:
        self.builder = builder
        self.limbs = limbs
        self.modulus = tuple(LIMB(modulus >> 64 * i & 2**64 - 1) for i in range(limbs))
        self._layout = ir.ArrayType(LIMB, limbs)
        self._saved_rounds = (limbs - 1) // 2
        self._has_adx = processor_has("adx") and processor_has("bmi2")
        self._addresses: dict[Number, ir.Value] = {}

    def load(self, address: ir.Value) -> Number:
        """An argument that stays in memory, where a product's rows read it."""
        address = self.builder.bitcast(address, self._layout.as_pointer())
        value = tuple(self._read(address))
        self._addresses[value] = address
        return value

    def _read(self, address: ir.Value) -> Iterator[ir.Value]:
        for i in range(self.limbs):
            yield self.builder.load(self.builder.gep(address, [WORD(0), WORD(i)]), align=8)

    def _in_turn(self, value: Number) -> Iterable[ir.Value]:
        """Its limbs, each read only when it is needed, since a row leaves few registers."""
        return self._read(self._addresses[value]) if value in self._addresses else value

    def join(self, limbs: Sequence[ir.Value]) -> ir.Value:
        kind, builder = ir.IntType(64 * len(limbs)), self.builder
        total = kind(0)
        for i, limb in enumerate(limbs):
            total = builder.or_(total, builder.shl(builder.zext(limb, kind), kind(64 * i)))
        return total

    def split(self, value: ir.Value) -> Number:
        shifts = range(0, value.type.width, 64)
        return tuple(self.builder.trunc(self.builder.lshr(value, value.type(shift)), LIMB) for shift in shifts)

    def _chain(self, name: str, a: Number, b: Number) -> Number:
        """A sum or difference on x86's carry flag. LLVM would regroup a plain one into a chain for each limb."""
        builder, flag = self.builder, ir.IntType(8)
        signature = ir.FunctionType(ir.LiteralStructType([flag, LIMB]), [flag, LIMB, LIMB])
        function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.{name}.64")
        carry, limbs = flag(0), []
        for x, y in zip(a, b, strict=True):
            step = builder.call(function, [carry, x, y])
            carry = builder.extract_value(step, 0)
            limbs.append(builder.extract_value(step, 1))
        return tuple(limbs)

    def plus(self, a: Number, b: Number) -> Number:
        if self._has_adx:
            return self._chain("addcarry", a, b)
        return self.split(self.builder.add(self.join(a), self.join(b)))

    def minus(self, a: Number, b: Number) -> Number:
        if self._has_adx:
            return self._chain("subborrow", a, b)
        return self.split(self.builder.sub(self.join(a), self.join(b)))

    def _correct_sign(self, difference: Number) -> Number:
        """Adds the modulus, aligned with the top, to a difference in (-p, p). Every modulus leaves the top bit free."""
        negative = self.builder.ashr(difference[-1], LIMB(63))
        masked = tuple(self.builder.and_(negative, limb) for limb in self.modulus)
        return self.plus(difference, (LIMB(0),) * (len(difference) - self.limbs) + masked)

    def _reduce_once(self, value: Number) -> Number:
        return self._correct_sign(self.minus(value, self.modulus))

    def add(self, a: Number, b: Number) -> Number:
        return self._reduce_once(self.plus(a, b))

    def subtract(self, a: Number, b: Number) -> Number:
        return self._correct_sign(self.minus(a, b))

    def _address_of(self, factor: Number) -> ir.Value:
        """Of a copy in memory, which all of its rows read."""
        if factor is self.modulus and factor not in self._addresses:
            module = self.builder.module
            limbs = self._layout(list(factor))
            self._addresses[factor] = cgutils.global_constant(module, module.get_unique_name("modulus"), limbs)
        elif factor not in self._addresses:
            limbs = from_limbs(self.builder, ir.ArrayType(LIMB, len(factor)), factor)
            self._addresses[factor] = cgutils.alloca_once_value(self.builder, limbs)
        return self._addresses[factor]

    def _row(self, total: Number, factor: Number, limb: ir.Value) -> Number:
        """total + factor * limb, which must fit one limb more than the factor has."""
        builder = self.builder
        if self._has_adx:
            return _adx_row(builder, total, self._address_of(factor), limb)
        products = [builder.mul(*(builder.zext(x, ir.IntType(128)) for x in (a, limb))) for a in factor]
        lows, highs = zip(*map(self.split, products), strict=True)
        padded = total + (LIMB(0),) * (len(factor) + 1 - len(total))
        full = builder.add(self.join(padded), self.join([*lows, LIMB(0)]))
        return self.split(builder.add(full, self.join([LIMB(0), *highs])))

    def _divide_by_limb(self, total: Number) -> Number:
        """total / 2^64 mod p."""
        m = self.builder.mul(total[0], LIMB(-pow(self.modulus[0].constant, -1, 2**64) % 2**64))
        return self._row(total, self.modulus, m)[1:]

    def product(self, a: Number, b: Number) -> Number:
        total: Number = ()
        for i, limb in enumerate(self._in_turn(b)):
            total = total[:i] + self._row(total[i:], a, limb)
        return total

    def square(self, a: Number) -> Number:
        """Row i takes limb i once, and the later limbs twice. The top bit is free for that."""
        total: Number = ()
        for i, limb in enumerate(a):
            later = self.join(a[i + 1 :]) if i + 1 < self.limbs else None
            doubled = self.split(self.builder.shl(later, later.type(1))) if later else ()
            total = total[: 2 * i] + self._row(total[2 * i :], (limb, *doubled), limb)
        return total

    def _divided(self, total: Number, rounds: int) -> Number:
        for _ in range(rounds):
            total = self._divide_by_limb(total)
        return total

    def reduce(self, wide: Number) -> Number:
        return self.add(self._divided(wide[: self.limbs], self.limbs), wide[self.limbs :])

    def multiply(self, a: Number, b: Number) -> Number:
        total: Number = ()
        for limb in self._in_turn(a):
            total = self._divide_by_limb(self._row(total, b, limb))
        return self._reduce_once(total)

    def lowered(self, a: Number) -> Number:
        return self._divided(a, self._saved_rounds)

    def multiply_prepared(self, a: Number, b: Number, lowered_b: Number) -> Number:
        total: Number = ()
        for i, limb in enumerate(a[self._saved_rounds :]):
            total = self._row(total, b, limb)
            total = self._divide_by_limb(self._row(total, lowered_b, a[i]) if i < self._saved_rounds else total)
        return total


def lower(builder: ir.IRBuilder, formula: Formula, modulus: int, size: int, limbs: list[ir.Value]) -> list[ir.Value]:
    """Applies a formula to the limbs of its arguments, `size` to a component."""
    arithmetic = NativeArithmetic(builder, modulus, size)
    arguments = [tuple(limbs[i : i + size]) for i in range(0, len(limbs), size)]
    return [limb for result in formula(arithmetic, *arguments) for limb in result]


def lower_in_memory(
    builder: ir.IRBuilder, formula: Formula, modulus: int, size: int, addresses: list[ir.Value]
) -> list[ir.Value]:
    """The same, given the address of each component."""
    arithmetic = NativeArithmetic(builder, modulus, size)
    arguments = [arithmetic.load(address) for address in addresses]
    return [limb for result in formula(arithmetic, *arguments) for limb in result]
