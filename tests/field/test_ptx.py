"""The generated code of every primitive, run with no GPU and no kernel around it."""

import contextlib
import ctypes
from unittest import mock

import llvmlite.binding as llvm
import pytest
from llvmlite import ir

from field.codegen import native, ptx
from field.codegen.formulas import FORMULAS, component_count, loose_products
from field.device.compiling import cpu_compiler
from field.device.kinds import LIMB
from field.element import lowering
from field.fields import FIELDS, Fp, Fr, fields_of
from field.parameters import BN254
from tests.field.ptx_interpreter import Program
from tests.field.values import formula_cases, limbs_of, loose_rows, operand_rows

every_formula = pytest.mark.parametrize(
    ("field", "name"),
    [(field, name) for field in (*FIELDS, *fields_of(BN254)) for name in FORMULAS[field.degree]],
    ids=str,
)


@every_formula
def test_ptx_against_integers(field, name):
    formula = FORMULAS[field.degree][name]
    program = Program(ptx.inline_assembly(formula, field.modulus, field.component_limbs))
    for arguments, result in formula_cases(field, name, formula):
        assert program.run(field.limbs, arguments) == result, arguments


@pytest.mark.parametrize("field", [Fp, Fr], ids=str)
def test_prepared_product(field):
    program, modulus = Program(ptx.inline_assembly(ptx.prepared_product, field.modulus, field.limbs)), field.modulus
    # In Fr, only about one pair in 2^32 carries from the even accumulator through the odd one's top word. This does.
    carrying = 0xE853CC230000000000000000B77E2863, 0x6BA7823598A82B969E99598949152245F8BBF7A76890BD18E009D2A04CE2DC99
    for a, value in [*operand_rows(field, 2), carrying]:
        for b in (value, value * pow(lowering(field), -1, modulus) % modulus):  # so that either form is at an edge
            result = program.run(field.limbs, limbs_of(field, [a, b, b * lowering(field) % modulus]))
            assert result == limbs_of(field, [a * b * pow(field.radix, -1, modulus) % modulus]), (a, b)


def test_the_interpreter_refuses_a_borrow_used_as_a_carry():
    lines = [".reg .pred below;", ".reg .u32 w<2>;", "sub.cc.u32 w0, 0, 1;", "addc.u32 w1, 0, 0;"]
    with pytest.raises(AssertionError, match="other chain's flag"):
        Program("\n".join(["{", *lines, "}"])).run(0, [])


@contextlib.contextmanager
def on_the_cpu(field, formula, adx):
    """Yields a function like `Program.run`, and the code's text."""
    if adx and not (native.processor_has("adx") and native.processor_has("bmi2")):
        pytest.skip("this processor has no ADX")
    module, size = ir.Module(), field.component_limbs
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [LIMB.as_pointer()]), "in_place")
    builder = ir.IRBuilder(function.append_basic_block())
    slots = [builder.gep(function.args[0], [LIMB(i)]) for i in range(component_count(formula) * size)]
    with mock.patch.object(native, "processor_has", lambda feature: adx):
        results = native.lower_in_memory(builder, formula, field.modulus, size, slots[::size])
    for limb, slot in zip(results, slots, strict=False):
        builder.store(limb, slot)
    builder.ret_void()
    with llvm.create_mcjit_compiler(llvm.parse_assembly(str(module)), cpu_compiler._target_machine()) as engine:
        engine.finalize_object()
        in_place = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("in_place"))

        def run(count, arguments):
            in_place(limbs := (ctypes.c_uint64 * len(slots))(*arguments))
            return limbs[:count]

        yield run, str(module)


@every_formula
@pytest.mark.parametrize("adx", [False, True])
def test_code_for_processors_with_and_without_adx(field, name, adx):
    formula = FORMULAS[field.degree][name]
    with on_the_cpu(field, formula, adx) as (run, text):
        assert ("adcx" in text) == (adx and name not in ("add", "sub", "complement"))
        for arguments, result in formula_cases(field, name, formula):
            assert run(field.limbs, arguments) == result, arguments


@pytest.mark.parametrize("target", ["ptx", "adx", "no adx"])
@pytest.mark.parametrize("field", [Fp, fields_of(BN254).Fp], ids=str)
def test_loose_products_that_share_a_factor(field, target):
    modulus = field.modulus
    with on_the_cpu(field, loose_products, target == "adx") as (run, _):
        if target == "ptx":
            run = Program(ptx.inline_assembly(loose_products, modulus, field.limbs)).run
        for shared, *others in loose_rows(field, 3):
            limbs = run(2 * field.limbs, limbs_of(field, [shared, *others]))
            for other, result in zip(others, (limbs[: field.limbs], limbs[field.limbs :]), strict=True):
                exact = shared * other * pow(field.radix, -1, modulus) % modulus
                assert result in (limbs_of(field, [exact]), limbs_of(field, [exact + modulus])), (shared, other)
