"""Steps of one constraint whose result is a wire of its own, so that sums stay short along a chain of them."""

from prover.circuit.linear import LinearCombination, Operand


def product_plus(left: Operand, right: Operand, addend: Operand, name: str) -> LinearCombination:
    """left * right + addend"""
    left, right = LinearCombination.of(left), LinearCombination.of(right)
    if left.constant is not None or right.constant is not None:
        return left * right + addend
    result = left.system.hint_product(left, right, addend)
    left.system.enforce(left, right, result - addend, name)
    return result


def choose(bit: Operand, if_one: Operand, if_zero: Operand) -> LinearCombination:
    return product_plus(bit, LinearCombination.of(if_one) - if_zero, if_zero, "select")


def quotient(dividend: Operand, divisor: Operand, modulus: int, name: str) -> LinearCombination:
    """The caller shows that the divisor is never 0, since any value would then pass for 0 / 0."""
    dividend, divisor = LinearCombination.of(dividend), LinearCombination.of(divisor)
    if divisor.constant is not None:
        return dividend * pow(divisor.terms[0], -1, modulus)
    result = divisor.system.hint_quotient(dividend, divisor)
    divisor.system.enforce(result, divisor, dividend, name)
    return result
