"""Long-integer arithmetic as straight-line PTX over 32-bit words, generated from the modulus.

The assembler fuses each mad.lo/madc.hi pair of a carry chain into one wide multiply-add. Those set the pace: a
multiprocessor does 32 a cycle. Sums are not free beside them: Karatsuba's method on 12 words is 6% slower.
"""

import functools
import itertools
from collections.abc import Sequence

from field.codegen.formulas import Formula, component_count

MASK = 0xFFFFFFFF

Word = str | int
"""A register's name, or a constant."""
Words = list[Word]


class PtxProgram:
    """Collects instructions, each into a new register. Implements `formulas.Arithmetic` on lists of words."""

    def __init__(self, modulus: int, size: int) -> None:
        self.size = size
        self.modulus: Words = [modulus >> 32 * i & MASK for i in range(size)]
        self.modulus_top = modulus >> 32 * (size - 1)
        self.negated_inverse = -pow(modulus, -1, 2**32) & MASK
        self.lines: list[str] = []
        self.registers = 0

    def register(self) -> str:
        self.registers += 1
        return f"w{self.registers - 1}"

    def emit(self, opcode: str, *sources: Word) -> Word:
        result = self.register()
        self.lines.append(f"{opcode} {', '.join(map(str, (result, *sources)))};")
        return result

    def _chain(self, opcode: str, a: Sequence[Word], b: Sequence[Word], carry_in: bool = False) -> Words:
        """Adds or subtracts word by word, leaving the carry or borrow in the flag."""
        pairs = enumerate(itertools.zip_longest(a, b, fillvalue=0))
        return [self.emit(f"{opcode}{'c' if i or carry_in else ''}.cc.u32", x, y) for i, (x, y) in pairs]

    def plus(self, a: Words, b: Words) -> Words:
        return self._chain("add", a, b)

    def minus(self, a: Words, b: Words) -> Words:
        return self._chain("sub", a, b)

    def _note_borrow(self) -> None:
        self.lines.append(f"setp.ne.u32 below, {self.emit('subc.u32', 0, 0)}, 0;")

    def _reduce_once(self, value: Words) -> Words:
        lowered = self.minus(value, self.modulus)
        self._note_borrow()
        return [self.emit("selp.u32", kept, low, "below") for kept, low in zip(value, lowered, strict=True)]

    def add(self, a: Words, b: Words) -> Words:
        return self._reduce_once(self.plus(a, b))

    def subtract(self, a: Words, b: Words) -> Words:
        difference = self.minus(a, b)
        self._note_borrow()
        for i, (word, addend) in enumerate(zip(difference[-self.size :], self.modulus, strict=True)):
            self.lines.append(f"@below add{'c' * (i > 0)}.cc.u32 {word}, {word}, {addend};")
        return difference

    def _row(self, factors: Words, word: Word, addend: Words, carry_in: bool = False) -> Words:
        """addend + factors * word, each factor filling two words. The carry is left in the flag."""
        row: Words = []
        for factor, low, high in zip(factors, addend[::2], addend[1::2], strict=True):
            carry = "c" if row or carry_in else ""
            if factor == 1:  # as the low word of an NTT-friendly modulus is
                row += self._chain("add", [low, high], [word, 0], carry_in=bool(carry))
            else:
                row.append(self.emit(f"mad{carry}.lo.cc.u32", factor, word, low))
                row.append(self.emit("madc.hi.cc.u32", factor, word, high))
        return row

    def _sum_rows(self, rows: list[tuple[int, Words, Word]], size: int) -> Words:
        """Sums rows given as (position, factors, word). Even and odd positions have an accumulator each."""
        sums: list[Words] = [[0] * (size + 1), [0] * (size + 1)]
        bounds = [0, 0]
        for position, factors, word in rows:
            total, end = sums[position % 2], position + 2 * len(factors)
            total[position:end] = self._row(factors, word, total[position:end])
            bounds[position % 2] += sum(MASK * MASK << 32 * at for at in range(position, end, 2))
            while bounds[position % 2] >> 32 * end:
                total[end] = self.emit("addc.cc.u32", total[end], 0)
                end += 1
        return sums[0][:1] + self.plus(sums[0][1:size], sums[1][1:size])

    def product(self, a: Words, b: Words) -> Words:
        return self._sum_rows([(i + j, a[j::2], b[i]) for i in range(len(a)) for j in (0, 1)], 2 * len(a))

    def square(self, a: Words) -> Words:
        """Each product of two different words is formed once, and doubled."""
        size = len(a)
        rows = [(i + j, a[j::2], a[i]) for i in range(size) for j in (i + 1, i + 2) if j < size]
        mixed = self._sum_rows(rows, 2 * size)
        doubled = self.plus(mixed, mixed)
        result: Words = []
        for i, word in enumerate(a):
            result += self._row([word], word, doubled[2 * i : 2 * i + 2], carry_in=i > 0)
        return result

    def _montgomery(self, start: Words, rounds: Sequence[Sequence[tuple[Words, Word]]]) -> Words:
        """Each round adds its products of a number and a word, and the multiple of p that lets it divide by 2^32.

        Products of even and of odd words go to two accumulators, one word apart, so that each row is a single carry
        chain. Dividing by 2^32 swaps their roles.
        """
        low = start
        high: Words = [0] * self.size
        top: Word = 0
        for i, products in enumerate(rounds):
            if i:
                low, high, top = [self.emit("add.cc.u32", high[0], low[1]), *high[1:]], [*low[2:], 0, top], 0
            for row in range(len(products) + 1):
                number, word = products[row] if row < len(products) else (self.modulus, self._quotient(low[0]))
                overflows = (row + 1) * (self.modulus_top + 1) > MASK  # a third row can, with one spare bit
                high = self._row(number[1::2], word, high, carry_in=i > 0 and row == 0)
                top = self.emit("addc.u32", top, 0) if overflows else top
                low = self._row(number[::2], word, low)
                high[-1] = self.emit("addc.cc.u32" if overflows else "addc.u32", high[-1], 0)
                top = self.emit("addc.u32", top, 0) if overflows else top
        return self.plus(high, low[1:])

    def _quotient(self, word: Word) -> Word:
        if self.negated_inverse != MASK:
            return self.emit("mul.lo.u32", word, self.negated_inverse)
        # The assembler rewrites a literal subtraction or a product by -1, and then stops fusing the row.
        return self.emit("add.u32", self.emit("xor.b32", word, MASK), 1)

    def reduce(self, wide: Words) -> Words:
        return self.add(self._montgomery(wide[: self.size], [[]] * self.size), wide[self.size :])

    def multiply(self, a: Words, b: Words) -> Words:
        return self._reduce_once(self._montgomery([0] * self.size, [[(a, word)] for word in b]))

    def lowered(self, a: Words) -> Words:
        return self._montgomery(a, [[]] * (prepared_shift(self.size // 2) // 32))

    def multiply_prepared(self, a: Words, b: Words, lowered_b: Words) -> Words:
        """The k low words add less than p / 2^63 to the result."""
        k = prepared_shift(self.size // 2) // 32
        rounds = [[(b, word), *[(lowered_b, a[i])] * (i < k)] for i, word in enumerate(a[k:])]
        return self._montgomery([0] * self.size, rounds)


def prepared_product(z: PtxProgram, a: Words, b: Words, lowered_b: Words) -> list[Words]:
    return [z._reduce_once(z.multiply_prepared(a, b, lowered_b))]


def prepared_shift(limbs: int) -> int:
    """The bits by which `multiply_prepared` wants its factor lowered."""
    return 32 * (limbs - 1)


@functools.cache
def inline_assembly(formula: Formula, modulus: int, limbs: int) -> str:
    """One block of PTX. Its operands $0, $1, ... are uint64 limbs: the result's first, then the arguments'."""
    program = PtxProgram(modulus, 2 * limbs)
    arguments: list[Words] = [[program.register() for _ in range(2 * limbs)] for _ in range(component_count(formula))]
    results = formula(program, *arguments)

    def pairs(numbers: list[Words]) -> list[str]:
        return [f"{{{number[i]}, {number[i + 1]}}}" for number in numbers for i in range(0, 2 * limbs, 2)]

    unpack = [f"mov.b64 {pair}, ${i};" for i, pair in enumerate(pairs(arguments), start=limbs * len(results))]
    pack = [f"mov.b64 ${i}, {pair};" for i, pair in enumerate(pairs(results))]
    declarations = [".reg .pred below;", f".reg .u32 w<{program.registers}>;"]
    return "\n".join(["{", *declarations, *unpack, *program.lines, *pack, "}"])
