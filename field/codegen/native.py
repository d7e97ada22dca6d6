"""Long-integer arithmetic for the CPU, as LLVM integers of several hundred bits."""

from collections.abc import Iterable, Iterator, Sequence

from llvmlite import ir
from numba.core import cgutils

from field.codegen.formulas import Formula
from field.device.cpu_compiler import processor_has
from field.device.kinds import LIMB, WORD, from_limbs


def _adx_row(builder: ir.IRBuilder, total: list[ir.Value], factor: ir.Value, limb: ir.Value) -> list[ir.Value]:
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
    return [builder.extract_value(result, i) for i in range(size + 1)]


class NativeArithmetic:
    """Implements `formulas.Arithmetic`. Products go limb by limb, which LLVM turns into carry chains."""

    def __init__(self, builder: ir.IRBuilder, modulus: int, limbs: int) -> None:
        self.builder, self.limbs, self.modulus = builder, limbs, ir.IntType(64 * limbs)(modulus)
        self._layout = ir.ArrayType(LIMB, limbs)
        self._saved_rounds = (limbs - 1) // 2
        self._has_adx = processor_has("adx") and processor_has("bmi2")
        self._addresses: dict[ir.Value, ir.Value] = {}

    def load(self, address: ir.Value) -> ir.Value:
        """An argument that stays in memory, where a product's rows read it."""
        address = self.builder.bitcast(address, self._layout.as_pointer())
        value = self.join(list(self._read(address)))
        self._addresses[value] = address
        return value

    def _read(self, address: ir.Value) -> Iterator[ir.Value]:
        for i in range(self.limbs):
            yield self.builder.load(self.builder.gep(address, [WORD(0), WORD(i)]), align=8)

    def _in_turn(self, value: ir.Value) -> Iterable[ir.Value]:
        """Its limbs, each read only when it is needed, since a row leaves few registers."""
        return self._read(self._addresses[value]) if value in self._addresses else self.split(value)

    def join(self, limbs: Sequence[ir.Value]) -> ir.Value:
        kind, builder = ir.IntType(64 * len(limbs)), self.builder
        total = kind(0)
        for i, limb in enumerate(limbs):
            total = builder.or_(total, builder.shl(builder.zext(limb, kind), kind(64 * i)))
        return total

    def split(self, value: ir.Value) -> list[ir.Value]:
        shifts = range(0, value.type.width, 64)
        return [self.builder.trunc(self.builder.lshr(value, value.type(shift)), LIMB) for shift in shifts]

    def _chain(self, name: str, a: ir.Value, b: ir.Value) -> ir.Value:
        """A sum or difference on x86's carry flag. LLVM would regroup a plain one into a chain for each limb."""
        builder, flag = self.builder, ir.IntType(8)
        signature = ir.FunctionType(ir.LiteralStructType([flag, LIMB]), [flag, LIMB, LIMB])
        function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.{name}.64")
        carry, limbs = flag(0), []
        for x, y in zip(self.split(a), self.split(b), strict=True):
            step = builder.call(function, [carry, x, y])
            carry = builder.extract_value(step, 0)
            limbs.append(builder.extract_value(step, 1))
        return self.join(limbs)

    def plus(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self._chain("addcarry", a, b) if self._has_adx else self.builder.add(a, b)

    def minus(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self._chain("subborrow", a, b) if self._has_adx else self.builder.sub(a, b)

    def _modulus_limbs(self) -> list[ir.Value]:
        return [LIMB(self.modulus.constant >> 64 * i & 2**64 - 1) for i in range(self.limbs)]

    def _correct_sign(self, difference: ir.Value) -> ir.Value:
        """Adds the modulus, aligned with the top, to a difference in (-p, p). Every modulus leaves the top bit free."""
        builder, limbs = self.builder, self.split(difference)
        negative = builder.ashr(limbs[-1], LIMB(63))
        masked = [builder.and_(negative, limb) for limb in self._modulus_limbs()]
        return self.plus(difference, self.join([LIMB(0)] * (len(limbs) - self.limbs) + masked))

    def _reduce_once(self, value: ir.Value) -> ir.Value:
        return self._correct_sign(self.minus(value, self.modulus))

    def add(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self._reduce_once(self.plus(a, b))

    def subtract(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self._correct_sign(self.minus(a, b))

    def _address_of(self, factor: ir.Value) -> ir.Value:
        """Of a copy in memory, which all of its rows read."""
        if factor is self.modulus and factor not in self._addresses:
            module = self.builder.module
            limbs = self._layout(self._modulus_limbs())
            self._addresses[factor] = cgutils.global_constant(module, module.get_unique_name("modulus"), limbs)
        elif factor not in self._addresses:
            limbs = from_limbs(self.builder, ir.ArrayType(LIMB, factor.type.width // 64), self.split(factor))
            self._addresses[factor] = cgutils.alloca_once_value(self.builder, limbs)
        return self._addresses[factor]

    def _row(self, total: list[ir.Value], factor: ir.Value, limb: ir.Value) -> list[ir.Value]:
        """total + factor * limb, which must fit one limb more than the factor has."""
        builder = self.builder
        if self._has_adx:
            return _adx_row(builder, total, self._address_of(factor), limb)
        products = [builder.mul(*(builder.zext(x, ir.IntType(128)) for x in (a, limb))) for a in self.split(factor)]
        lows, highs = zip(*map(self.split, products), strict=True)
        full = builder.add(self.join([*total, *[LIMB(0)] * (len(lows) + 1 - len(total))]), self.join([*lows, LIMB(0)]))
        return self.split(builder.add(full, self.join([LIMB(0), *highs])))

    def _divide_by_limb(self, total: list[ir.Value]) -> list[ir.Value]:
        """total / 2^64 mod p."""
        m = self.builder.mul(total[0], LIMB(-pow(self.modulus.constant, -1, 2**64) % 2**64))
        return self._row(total, self.modulus, m)[1:]

    def product(self, a: ir.Value, b: ir.Value) -> ir.Value:
        limbs: list[ir.Value] = []
        for i, limb in enumerate(self._in_turn(b)):
            limbs[i:] = self._row(limbs[i:], a, limb)
        return self.join(limbs)

    def square(self, a: ir.Value) -> ir.Value:
        """Row i takes limb i once, and the later limbs twice. The top bit is free for that."""
        parts = self.split(a)
        limbs: list[ir.Value] = []
        for i, limb in enumerate(parts):
            later = self.join(parts[i + 1 :]) if i + 1 < self.limbs else None
            doubled = self.split(self.builder.shl(later, later.type(1))) if later else []
            limbs[2 * i :] = self._row(limbs[2 * i :], self.join([limb, *doubled]), limb)
        return self.join(limbs)

    def _divided(self, limbs: list[ir.Value], rounds: int) -> ir.Value:
        for _ in range(rounds):
            limbs = self._divide_by_limb(limbs)
        return self.join(limbs)

    def reduce(self, wide: ir.Value) -> ir.Value:
        limbs = self.split(wide)
        return self.add(self._divided(limbs[: self.limbs], self.limbs), self.join(limbs[self.limbs :]))

    def multiply(self, a: ir.Value, b: ir.Value) -> ir.Value:
        total: list[ir.Value] = []
        for limb in self._in_turn(a):
            total = self._divide_by_limb(self._row(total, b, limb))
        return self._reduce_once(self.join(total))

    def lowered(self, a: ir.Value) -> ir.Value:
        return self._divided(self.split(a), self._saved_rounds)

    def multiply_prepared(self, a: ir.Value, b: ir.Value, lowered_b: ir.Value) -> ir.Value:
        limbs = self.split(a)
        total: list[ir.Value] = []
        for i, limb in enumerate(limbs[self._saved_rounds :]):
            total = self._row(total, b, limb)
            total = self._divide_by_limb(self._row(total, lowered_b, limbs[i]) if i < self._saved_rounds else total)
        return self.join(total)


def lower(builder: ir.IRBuilder, formula: Formula, modulus: int, size: int, limbs: list[ir.Value]) -> list[ir.Value]:
    """Applies a formula to the limbs of its arguments, `size` to a component."""
    arithmetic = NativeArithmetic(builder, modulus, size)
    arguments = [arithmetic.join(limbs[i : i + size]) for i in range(0, len(limbs), size)]
    return [limb for result in formula(arithmetic, *arguments) for limb in arithmetic.split(result)]


def lower_in_memory(
    builder: ir.IRBuilder, formula: Formula, modulus: int, size: int, addresses: list[ir.Value]
) -> list[ir.Value]:
    """The same, given the address of each component."""
    arithmetic = NativeArithmetic(builder, modulus, size)
    arguments = [arithmetic.load(address) for address in addresses]
    return [limb for result in formula(arithmetic, *arguments) for limb in arithmetic.split(result)]
