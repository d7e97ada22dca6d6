"""Turns kernels into machine code for this processor, and loads it."""

import ctypes
import functools
import itertools
from collections.abc import Callable
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import extending, njit
from numba.core.compiler_lock import global_compiler_lock

from field.device.compiling.cache import compiled, is_stored
from field.device.kernel import Kernel
from field.device.kinds import I64, LIMB, ArrayType, LimbsType
from field.device.language import COMPILE_OPTIONS, REVERSE_LANES_SYMBOL, atomic_add

# Numba's calling convention: a status comes back, and the first two arguments are for a result and an exception.
_NativeKernel = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)

NEXT_BLOCK, BLOCK_COUNT, FIRST_ARGUMENT = range(3)
"""A launch is an array of int64 that all of its threads share, with these slots."""

reverse_lanes = ctypes.c_int32(0)
llvm.add_symbol(REVERSE_LANES_SYMBOL, ctypes.addressof(reverse_lanes))

_loaded: dict[Kernel, Callable[..., int]] = {}
LINKERS: list[Callable[[bytes], None]] = []
"""Each is shown an object file before it is loaded, and loads the libraries that it calls."""
_serial_numbers = itertools.count()


@functools.cache
def _processor() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    return llvm.get_host_cpu_name(), features


def processor_has(feature: str) -> bool:
    return f"+{feature}" in _processor()[1].split(",")


def _target_machine() -> llvm.TargetMachine:
    name, features = _processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu=name, features=features, opt=3, codemodel="jitdefault", jit=True)


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())


def _optimised(module: llvm.ModuleRef, level: int) -> llvm.ModuleRef:
    passes = llvm.create_pass_builder(_target_machine(), llvm.create_pipeline_tuning_options(speed_level=level))
    passes.getModulePassManager().run(module, passes)
    return module


def _load_object(name: str, module: str, build: Callable[[], llvm.ModuleRef]) -> None:
    settings = f"{_processor()} {numba.__version__} {llvmlite.__version__}"
    code = compiled(f"{name}-cpu", module, __name__, settings, lambda: _target_machine().emit_object(build()))
    for link in LINKERS:
        link(code)
    _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
    _engine().finalize_object()


def load_library(name: str, module: str, symbols: list[str], build: Callable[[], ir.Module]) -> None:
    """Loads functions that are compiled once, from the source of `module`, and called by many kernels."""
    _load_object(name, module, lambda: _optimised(llvm.parse_assembly(str(build())), level=1))
    for symbol in symbols:
        llvm.add_symbol(symbol, _engine().get_function_address(symbol))


def _compile(kernel: Kernel, symbol: str) -> llvm.ModuleRef:
    body, argument_types = kernel.body, kernel.argument_types

    @extending.intrinsic
    def arguments_of(typer: Any, launch: Any) -> Any:
        def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
            slots, values = builder.bitcast(args[0], LIMB.as_pointer()), []
            offset = FIRST_ARGUMENT
            for kind in argument_types:
                slot = builder.gep(slots, [LIMB(offset)])
                values.append(builder.load(builder.bitcast(slot, context.get_value_type(kind).as_pointer())))
                offset += kind.limbs if isinstance(kind, LimbsType) else 1
            return context.make_tuple(builder, argument_types, values)

        return argument_types(launch), codegen

    def run_blocks(launch: Any) -> None:
        arguments = arguments_of(launch)
        while True:
            block = atomic_add(launch, NEXT_BLOCK, 1)
            if block >= launch[BLOCK_COUNT]:
                break
            body(block, *arguments)

    (result,) = njit((ArrayType(I64),), forceinline=True, **COMPILE_OPTIONS)(run_blocks).overloads.values()
    module = llvm.parse_assembly(result.library.get_llvm_str())
    entry = module.get_function(result.fndesc.llvm_func_name)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration:
            value.linkage = "internal"
    entry.name, entry.linkage = symbol, "external"
    return _optimised(module, level=3)


def load_kernel(kernel: Kernel) -> Callable[..., int]:
    """The kernel as a native function of a launch. It releases the GIL, and takes blocks until none is left."""
    if kernel not in _loaded:
        with global_compiler_lock:
            if kernel not in _loaded:
                module = kernel.module
                symbol = f"{module}.{kernel.name}".replace(".", "_")
                if not is_stored(module):  # a cell that runs again declares a new kernel under the old name
                    symbol += f"_{next(_serial_numbers)}"
                _load_object(kernel.name, module, lambda: _compile(kernel, symbol))
                _loaded[kernel] = _NativeKernel(_engine().get_function_address(symbol))
    return _loaded[kernel]
