"""Numba's compiler, for functions that only other compiled code calls.

Numba optimises each function together with all that it calls, and makes machine code of it, so a field's sum would be
compiled again at every level of the calls above it. Here a function stays as LLVM IR, and only its last caller is
optimised. This overrides private methods of Numba's, whose version is capped for that.
"""

from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _UncompiledLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        """Only enough to shrink what is inlined many times."""
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        """Numba would store the function's Python environment in its machine code."""
        return SimpleNamespace(set_env=lambda name, environment: None)


class _CalleePipeline(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _UncompiledLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


CALLEE_OPTIONS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "pipeline_class": _CalleePipeline}
