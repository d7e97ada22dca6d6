"""Field arithmetic on Python integers, and the values at which carries go wrong."""

import itertools
import random

from field.codegen.formulas import component_count


def edge_values(field):
    modulus, words = field.modulus, 2 * field.component_limbs
    half, top = 16 * words, modulus.bit_length() - 1
    values = [0, 1, 2, modulus - 1, modulus - 2, modulus // 2, modulus // 2 + 1, field.radix % modulus]
    values += [2**top, 2**top - 1, 2**32 - 1, 2**64 - 1, 2**half, 2**half - 1, 2**top - 2**half]
    values += [sum(0xFFFFFFFF << 32 * i for i in range(first, words, 2)) % 2**top for first in (0, 1)]
    # Halves that are equal, or one apart.
    high = (modulus >> half) - 1
    return values + [(high << half) + high + step for step in (-1, 0, 1)]


def operand_rows(field, count, seed=0):
    """Rows of `count` components: every pair of edge values, then mixtures of edge, patterned and uniform ones."""
    generator, edges = random.Random(seed), edge_values(field)

    def patterned():
        choices = 0, 1, 2**31, 2**32 - 2, 2**32 - 1
        return sum(generator.choice(choices) << 32 * i for i in range(2 * field.component_limbs)) % field.modulus

    sources = [lambda: generator.choice(edges), patterned, lambda: generator.randrange(field.modulus)]
    rows = [(pair * count)[:count] for pair in itertools.product(edges, repeat=2)]
    rows += [tuple(source() for _ in range(count)) for source in sources for _ in range(150)]
    return list(dict.fromkeys(rows))


def loose_rows(field, count):
    """Rows of values below twice the modulus."""
    rows, modulus = operand_rows(field, count), field.modulus
    return rows[::2] + [tuple(value + modulus for value in row) for row in rows]


def multiply(field, a, b):
    if field.degree == 2:
        return (a[0] * b[0] - a[1] * b[1]) % field.modulus, (a[0] * b[1] + a[1] * b[0]) % field.modulus
    return (a[0] * b[0] % field.modulus,)


def add(field, a, b):
    return tuple((x + y) % field.modulus for x, y in zip(a, b, strict=True))


def subtract(field, a, b):
    return tuple((x - y) % field.modulus for x, y in zip(a, b, strict=True))


OPERATIONS = {
    "add": add,
    "sub": subtract,
    "mul": multiply,
    "square": lambda field, a: multiply(field, a, a),
    "cross": lambda field, a, b, c, d: subtract(field, multiply(field, a, b), multiply(field, c, d)),
}
"""An element is a tuple of its components."""


def grouped(values, size):
    return [tuple(values[i : i + size]) for i in range(0, len(values), size)]


def limbs_of(field, components):
    return [value >> 64 * i & 2**64 - 1 for value in components for i in range(field.component_limbs)]


def formula_cases(field, name, formula):
    """Pairs of raw limbs: a formula's arguments, and its one right result."""
    modulus, scale = field.modulus, 1 if name in ("add", "sub") else pow(field.radix, -1, field.modulus)
    for row in operand_rows(field, component_count(formula)):
        if name == "complement":
            result = [modulus - row[0]]
        else:
            result = [value * scale % modulus for value in OPERATIONS[name](field, *grouped(row, field.degree))]
        yield limbs_of(field, row), limbs_of(field, result)
