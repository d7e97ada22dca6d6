"""What is wrong with a user's kernel, in the words of its language and at its line."""

import ast
import inspect
import linecache
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from field.device.kernel import Kernel

_OWN_FOLDER = Path(__file__).parents[1]
_ELEMENT = r"(?:[\w-]+'s )?(?:Fr|Fp2?)"
_POINT = r"(?:Affine|Point)"
_ARRAY = r"(?:Array|Tile)\["

_ADVICE = {
    rf"^setitem\({_ARRAY}Point.*Affine": "convert it with from_affine",
    rf"^setitem\({_ARRAY}Affine.*Point": "convert it with to_affine",
    rf"^[gs]etitem\({_ARRAY}.*?\], (float|slice|{_ELEMENT})": "an index is one integer, and // divides integers",
    rf"^setitem\({_ARRAY}{_ELEMENT}\].*int64\)": "integer_like(element, n) makes an element of an integer",
    rf"^setitem\({_ARRAY}u?int.*{_ELEMENT}\)": "bits_of(element, start, count) gives an element's bits as an integer",
    rf"^len\({_ARRAY}": "an array has no length here, so pass that as an int",
    r"^atomic_add\(": "it adds an integer to an array or a tile of integers of 32 or 64 bits",
    rf"^(bool|truth|not_)\({_ELEMENT}": "test an element with is_zero",
    rf"^i?(add|sub|mul)\(.*{_POINT}": "points have add, add_affine, double and negation",
    rf"^i?(add|sub|mul|truediv|eq|ne)\(({_ELEMENT}, int64|int64, {_ELEMENT})": (
        "integer_like(element, n) makes an element of an integer"
    ),
    rf"^\w+\({_ELEMENT}, {_ELEMENT}\)": "two elements of one field have + - * / == and !=",
    rf"^\w+\({_ELEMENT}[,)]": "bits_of(element, start, count) gives an element's bits as an integer",
    r"^(zeros|ones|empty|array|arange)\(": "a kernel cannot allocate: pass a Buffer, or use a shared_tile",
    r"^Unknown attribute 'zz+' of type Affine": "a Point is needed here: see from_affine and add_affine",
    r"^Untyped global name 'shared_tile'": "write new_tile = shared_tile(kind, n) above the kernel, and call that",
    r"^Untyped global name .*'function'": "mark it with @device_function",
    r"^Untyped global name .*'field\.": "pass it to launch, as an argument",
    rf"^Invalid use of {_ELEMENT} ": "use integer_like(element, n), or pass the value to launch",
    rf"^Cannot unify .*({_ELEMENT}|{_POINT})": "a variable keeps one type: start it with zero_like or infinity_like",
}


def explained(kernel: Kernel, error: Exception) -> TypeError:
    """From Numba's report, which lists every overload that it tried and every frame of ours."""
    report = re.sub(r"\x1b\[\d+m|(?<=Affine)\(.*? x 2\)|(?<=Point)\(.*? x 4\)", "", str(error))
    report = re.sub(r"Literal\[int\]\(-?\d+\)", "int64", report)
    lines = [line.strip() for line in report.splitlines()]
    cause = next((line for line in lines if line and not line.startswith("Failed in")), "")
    if is_call := cause.startswith("No implementation of"):
        cause = next(line for line in lines if line.startswith(">>>")).removeprefix(">>> ")
    advice = next((f": {text}" for pattern, text in _ADVICE.items() if re.search(pattern, cause)), "")
    cause = f"there is no {cause}" if is_call else cause.partition(": Cannot determine")[0].partition(", defined")[0]
    places = re.findall(r"(?m)^During: (?:typing of|lowering) .* at (.+) \((\d+)\)$", report)
    places += re.findall(r'(?m)^File "(.+)", line (\d+):', report)
    own = [(file, int(line)) for file, line in places if _is_users(file)]
    return TypeError(f"{kernel.name} cannot be compiled: {cause}{advice}{_quoted(*own[0]) if own else ''}")


def _is_users(file: str) -> bool:
    return not Path(file).resolve().is_relative_to(_OWN_FOLDER) and "site-packages" not in file


def _quoted(file: str, line: int) -> str:
    return f"\n  {file}, line {line}: {linecache.getline(file, line).strip()}"


def check_source(kernel: Kernel) -> None:
    """Refuses what compiles, but hangs or gives nothing. A function whose source is lost goes unchecked."""
    functions: list[Any] = [kernel.function]
    for function in functions:
        try:
            lines, first = inspect.getsourcelines(function)
            tree = ast.parse(textwrap.dedent("".join(lines))).body[0]
            named = inspect.getclosurevars(function)
        except (OSError, SyntaxError, ValueError):
            continue
        for node, fault in _faults(tree, in_lanes=False):
            if function is kernel.function or not isinstance(node, ast.Return):
                place = _quoted(function.__code__.co_filename, first + node.lineno - 1)
                raise TypeError(f"{kernel.name} cannot be compiled: {fault}{place}")
        for value in (*named.globals.values(), *named.nonlocals.values()):
            helper = getattr(value, "py_func", None)
            if helper and helper not in functions and _is_users(helper.__code__.co_filename):
                functions.append(helper)


def _faults(node: ast.AST, in_lanes: bool) -> Iterator[tuple[ast.stmt | ast.expr, str]]:
    if isinstance(node, ast.Call) and in_lanes and _called(node) == "barrier":
        yield node, "every thread of a block must reach a barrier, so it goes between loops over lanes"
    if isinstance(node, ast.Call) and _called(node) == "print":
        yield node, "a kernel cannot print: write the value into an array, and read that"
    if isinstance(node, ast.For) and _called(node.iter) == "lanes":
        if in_lanes:
            yield node, "a block's threads share only one loop at a time, so the inner one takes range"
        in_lanes = True
    if isinstance(node, ast.Return) and node.value and getattr(node.value, "value", True) is not None:
        yield node, "a kernel returns nothing: write its results into an array"
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef):
            yield from _faults(child, in_lanes)


def _called(node: ast.expr) -> str | None:
    """The last name of a call's function."""
    function = getattr(node, "func", None)
    return getattr(function, "id", None) or getattr(function, "attr", None)
