"""A witness program's instructions. Each is four numbers: its code, a target and two operands.

Arithmetic is circom's. Comparisons take what is above r / 2 as negative, and so does a shift's distance. A result with
high bits is cut to r's length, then reduced. Division by zero gives zero.
"""

import operator
from collections.abc import Callable

ADD, SUBTRACT, MULTIPLY, INVERT, POWER, QUOTIENT, REMAINDER = range(7)
SHIFT_LEFT, SHIFT_RIGHT, AND, OR, XOR, COMPLEMENT = range(7, 13)
LESS, AT_MOST, EQUAL, UNEQUAL = range(13, 17)
BIT = 17
"""(a >> b) & 1, for b of 0 or more."""
MOVE = 18
LOOK_UP, ENTRY = 19, 20
"""b entries follow a look-up, which takes the first operand of the a-th."""
LAST_TO_WRITE = ENTRY
"""Up to here, the target is the slot that is written, and nothing else happens."""

JUMP, JUMP_IF_ZERO, JUMP_UNLESS_ZERO = range(21, 24)
CALL = 24
"""The routine's signals start a after the caller's."""
LAST_TO_JUMP = CALL
"""From the last to write up to here, the target is an instruction's place."""

RETURN = 25
OUTPUT = 26
"""The target is one of the routine's signals, and a goes to that signal's wire, if it has one."""
REQUIRE, REQUIRE_EQUAL, GIVE_UP = range(27, 30)
"""Giving up leaves the witness to the module."""
LOG = 30
"""The program's message b, counted from 1, or else the value a."""
LABEL = 31
MULTIPLY_ADD = 32
"""MULTIPLY_ADD + c writes a * b + c. Most of a program is thus one operation, which the player need not dispatch."""
UNLINKED = ADD, SUBTRACT, MULTIPLY, MOVE, LABEL
"""These are gone once the program is linked."""


def arithmetic(r: int) -> dict[int, Callable[[int, int], int]]:
    """What each operation gives for values below r."""
    half = r // 2
    bits = r.bit_length()
    mask = (1 << bits) - 1

    def signed(a: int) -> int:
        return a - r if a > half else a

    def shift(a: int, left: int) -> int:
        return 0 if abs(left) >= bits else (a << left & mask) % r if left >= 0 else a >> -left

    return {
        ADD: lambda a, b: (a + b) % r,
        SUBTRACT: lambda a, b: (a - b) % r,
        MULTIPLY: lambda a, b: a * b % r,
        INVERT: lambda a, _: a and pow(a, -1, r),
        POWER: lambda a, b: pow(a, b, r),
        QUOTIENT: lambda a, b: b and a // b,
        REMAINDER: lambda a, b: b and a % b,
        SHIFT_LEFT: lambda a, b: shift(a, signed(b)),
        SHIFT_RIGHT: lambda a, b: shift(a, -signed(b)),
        AND: operator.and_,
        OR: lambda a, b: (a | b) % r,
        XOR: lambda a, b: (a ^ b) % r,
        COMPLEMENT: lambda a, _: (a ^ mask) % r,
        LESS: lambda a, b: int(signed(a) < signed(b)),
        AT_MOST: lambda a, b: int(signed(a) <= signed(b)),
        EQUAL: lambda a, b: int(a == b),
        UNEQUAL: lambda a, b: int(a != b),
    }
