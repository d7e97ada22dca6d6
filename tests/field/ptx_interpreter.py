"""Runs the text of generated PTX on Python integers, and refuses whatever it does not know."""

import re

MASK = 2**32 - 1

_PLAIN = {
    "xor.b32": lambda a, b: a ^ b,
    "mul.lo.u32": lambda a, b: a * b & MASK,
    "selp.u32": lambda a, b, choice: a if choice else b,
    "setp.ne.u32": lambda a, b: a != b,
}
_SUMS = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mad.lo": lambda a, b, c: (a * b & MASK) + c,
    "mad.hi": lambda a, b, c: (a * b >> 32) + c,
}
_CARRYING = re.compile(r"(add|sub|mad)(c?)(\.lo|\.hi|)(\.cc|)\.u32")


class Program:
    def __init__(self, text):
        opening, predicate, registers, *lines, closing = text.splitlines()
        assert (opening, closing) == ("{", "}")
        count = int(re.fullmatch(r"\.reg \.u32 w<(\d+)>;", registers)[1])
        declared = {re.fullmatch(r"\.reg \.pred (\w+);", predicate)[1], *(f"w{i}" for i in range(count))}
        self.constants, self.steps = {}, []
        for line in lines:
            guard, opcode, operands = re.fullmatch(r"(?:@(\w+) )?(\S+) (.*);", line).groups()
            names = re.split(r", ", operands.replace("{", "").replace("}", ""))
            self.constants |= {name: int(name) for name in names if name.isdigit()}
            assert all(name in declared or name.isdigit() or name[0] == "$" for name in names), line
            carrying = _CARRYING.fullmatch(opcode)
            self.steps.append((guard, opcode, carrying and carrying.groups(), names))
        assert all(value <= MASK for value in self.constants.values())

    def run(self, result_count, limbs):
        """The first operands are the result's limbs, and the rest are `limbs`."""
        values = self.constants | {f"${i}": limb for i, limb in enumerate(limbs, start=result_count)}
        flag, flag_is_borrow, has_written = None, None, False
        for guard, opcode, carrying, (target, *sources) in self.steps:
            if guard and not values[guard]:
                flag_is_borrow = None  # no later step may rely on the flag
            elif carrying:
                name, reads_flag, half, writes_flag = carrying
                total = _SUMS[name + half](*[values[source] for source in sources])
                if reads_flag:
                    # Sums and differences share one flag, and hardware keeps a borrow in it inverted.
                    assert flag_is_borrow == (name == "sub"), f"{opcode} {target} reads the other chain's flag"
                    total += -flag if flag_is_borrow else flag
                if writes_flag:
                    flag, flag_is_borrow = total >> 32 & 1, name == "sub"
                values[target] = total & MASK
            elif opcode != "mov.b64":
                values[target] = _PLAIN[opcode](*[values[source] for source in sources])
            elif target[0] == "$":
                values[target], has_written = values[sources[0]] | values[sources[1]] << 32, True
            else:
                assert not has_written, "a result may share its register with an argument"
                values[sources[0]], values[target] = divmod(values[sources[1]], 2**32)
        return [values[f"${i}"] for i in range(result_count)]
