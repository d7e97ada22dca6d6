"""Long-integer arithmetic for the CPU, as LLVM integers of several hundred bits."""

from collections.abc import Sequence

from llvmlite import ir
from numba.core import cgutils

from field.codegen.formulas import Formula
from field.device.cpu_compiler import processor_has
from field.device.kinds import LIMB, from_limbs


def _adx_row(builder: ir.IRBuilder, total: list[ir.Value], factor: list[ir.Value], limb: ir.Value) -> list[ir.Value]:
    """total + factor * limb on x86's two carry flags, which LLVM never uses: over twice as fast as its own code."""
    size, layout = len(total), ir.ArrayType(LIMB, len(total))
    stored = cgutils.alloca_once_value(builder, from_limbs(builder, layout, factor))
    top, low, high, address = (f"${size + i}" for i in range(4))
    lines = [f"xorq {top}, {top}"]
    for i in range(size):
        lines += [f"mulxq {8 * i}({address}), {low}, {high}", f"adcxq {low}, ${i}", f"adoxq {high}, ${i + 1}"]
    lines.append(f"adcq $$0, {top}")
    constraints = ["=&r"] * (size + 3) + ["r", "{rdx}", *map(str, range(size)), "~{flags}", "~{memory}"]
    signature = ir.FunctionType(ir.LiteralStructType([LIMB] * (size + 3)), [stored.type, *[LIMB] * (size + 1)])
    result = builder.call(ir.InlineAsm(signature, "\n".join(lines), ",".join(constraints)), [stored, limb, *total])
    return [builder.extract_value(result, i) for i in range(size + 1)]


class NativeArithmetic:
    """Implements `formulas.Arithmetic`. Products go limb by limb, which LLVM turns into carry chains."""

    def __init__(self, builder: ir.IRBuilder, modulus: int, limbs: int) -> None:
        self.builder, self.modulus, self.limbs = builder, modulus, limbs
        self.narrow, self.row, self.wide = (ir.IntType(64 * count) for count in (limbs, limbs + 1, 2 * limbs))

    def join(self, limbs: Sequence[ir.Value]) -> ir.Value:
        kind, builder = ir.IntType(64 * len(limbs)), self.builder
        total = kind(0)
        for i, limb in enumerate(limbs):
            total = builder.or_(total, builder.shl(builder.zext(limb, kind), kind(64 * i)))
        return total

    def split(self, value: ir.Value) -> list[ir.Value]:
        shifts = range(0, value.type.width, 64)
        return [self.builder.trunc(self.builder.lshr(value, value.type(shift)), LIMB) for shift in shifts]

    def plus(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.add(a, b)

    def minus(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.sub(a, b)

    def _correct_sign(self, difference: ir.Value) -> ir.Value:
        """Adds the modulus, aligned with the top, to a difference in (-p, p). Every modulus leaves the top bit free."""
        builder, kind = self.builder, difference.type
        negative = builder.ashr(self.split(difference)[-1], LIMB(63))
        modulus = self.modulus << kind.width - self.narrow.width
        masked = [builder.and_(negative, LIMB(modulus >> shift & 2**64 - 1)) for shift in range(0, kind.width, 64)]
        return builder.add(difference, self.join(masked))

    def add(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self._correct_sign(self.minus(self.plus(a, b), self.narrow(self.modulus)))

    def subtract(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self._correct_sign(self.minus(a, b))

    def _step(self, total: ir.Value, factor: ir.Value, limb: ir.Value) -> tuple[ir.Value, ir.Value]:
        """total + factor * limb, as its lowest limb and the rest."""
        builder, factors = self.builder, self.split(factor)
        if processor_has("adx") and processor_has("bmi2"):
            low, *rest = _adx_row(builder, self.split(total), factors, limb)
            return low, self.join(rest)
        full = builder.zext(total, self.row)
        products = [builder.mul(*(builder.zext(x, ir.IntType(128)) for x in (each, limb))) for each in factors]
        halves = [self.split(product) for product in products]
        full = builder.add(full, self.join([*(low for low, _ in halves), LIMB(0)]))
        full = builder.add(full, self.join([LIMB(0), *(high for _, high in halves)]))
        return builder.trunc(full, LIMB), builder.trunc(builder.lshr(full, self.row(64)), self.narrow)

    def product(self, a: ir.Value, b: ir.Value) -> ir.Value:
        total, finished = self.narrow(0), []
        for limb in self.split(b):
            low, total = self._step(total, a, limb)
            finished.append(low)
        return self.join(finished + self.split(total))

    def square(self, a: ir.Value) -> ir.Value:
        return self.product(a, a)

    def reduce(self, wide: ir.Value) -> ir.Value:
        limbs = self.split(wide)
        total = self.join(limbs[: self.limbs])
        for _ in range(self.limbs):
            m = self.builder.mul(self.builder.trunc(total, LIMB), LIMB(-pow(self.modulus, -1, 2**64) % 2**64))
            _, total = self._step(total, self.narrow(self.modulus), m)
        return self.add(total, self.join(limbs[self.limbs :]))

    def multiply(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.reduce(self.product(a, b))


def lower(builder: ir.IRBuilder, formula: Formula, modulus: int, size: int, limbs: list[ir.Value]) -> list[ir.Value]:
    """Applies a formula to the limbs of its arguments, `size` to a component."""
    arithmetic = NativeArithmetic(builder, modulus, size)
    arguments = [arithmetic.join(limbs[i : i + size]) for i in range(0, len(limbs), size)]
    return [limb for result in formula(arithmetic, *arguments) for limb in arithmetic.split(result)]
