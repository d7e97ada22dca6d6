"""Translates the text of generated PTX into Python on integers, and refuses whatever it does not know."""

import re

MASK = 2**32 - 1

_PLAIN = {
    "xor.b32": "{0} ^ {1}",
    "mul.lo.u32": f"{{0}} * {{1}} & {MASK}",
    "selp.u32": "{0} if {2} else {1}",
    "setp.ne.u32": "{0} != {1}",
}
_SUMS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mad.lo": f"({{0}} * {{1}} & {MASK}) + {{2}}",
    "mad.hi": "({0} * {1} >> 32) + {2}",
}
_CARRYING = re.compile(r"(add|sub|mad)(c?)(\.lo|\.hi|)(\.cc|)\.u32")


class Program:
    def __init__(self, text):
        opening, predicate, registers, *lines, closing = text.splitlines()
        assert (opening, closing) == ("{", "}")
        count = int(re.fullmatch(r"\.reg \.u32 w<(\d+)>;", registers)[1])
        declared = {re.fullmatch(r"\.reg \.pred (\w+);", predicate)[1], *(f"w{i}" for i in range(count))}
        source, has_written = ["def run(operands):"], False
        flag_is_borrow = None
        flag_guard = None  # After a step that may be skipped, only those under the same guard may rely on the flag.
        for line in lines:
            guard, opcode, operands = re.fullmatch(r"(?:@(\w+) )?(\S+) (.*);", line).groups()
            names = re.split(r", ", operands.replace("{", "").replace("}", ""))
            assert all(name in declared or name[0] == "$" or int(name) <= MASK for name in names), line
            target, *sources = (f"operands[{name[1:]}]" if name[0] == "$" else name for name in names)
            if target == flag_guard:
                flag_is_borrow = None
            if carrying := _CARRYING.fullmatch(opcode):
                name, reads_flag, half, writes_flag = carrying.groups()
                total = _SUMS[name + half].format(*sources)
                if reads_flag:
                    # Sums and differences share one flag, and hardware keeps a borrow in it inverted.
                    is_own = flag_is_borrow == (name == "sub") and flag_guard in (None, guard)
                    assert is_own, f"{line} reads the other chain's flag"
                    total += " - flag" if flag_is_borrow else " + flag"
                step = f"total = {total}; {target} = total & {MASK}"
                if writes_flag:
                    step += "; flag = total >> 32 & 1"
                    flag_is_borrow, flag_guard = name == "sub", None
            elif opcode != "mov.b64":
                step = f"{target} = {_PLAIN[opcode].format(*sources)}"
            elif names[0][0] == "$":
                step, has_written = f"{target} = {sources[0]} | {sources[1]} << 32", True
            else:
                assert not has_written, "a result may share its register with an argument"
                step = f"{sources[0]}, {target} = divmod({sources[1]}, 2**32)"
            flag_guard = guard or flag_guard
            source.append(f"    if {guard}: {step}" if guard else f"    {step}")
        exec("\n".join(source), namespace := {})
        self._run = namespace["run"]

    def run(self, result_count, limbs):
        """The first operands are the result's limbs, and the rest are `limbs`."""
        self._run(operands := [None] * result_count + limbs)
        return operands[:result_count]
