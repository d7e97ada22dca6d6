"""Fields that share a name are still told apart: by Numba, by kernels, and by the cache."""

import os
import subprocess
import sys

from tests.cases import ROOT

SCRIPT = """
import sys
from field import Fr, get_device, vectors
from field.device.compiling.cache import observe_compiles
from field.fields import FieldType
import contextlib

stream, compiled = get_device(sys.argv[1]).stream(), []
with observe_compiles(lambda name: contextlib.nullcontext(compiled.append(name))):
    for field in (Fr, FieldType("Fr", 2**64 - 2**32 + 1), FieldType("Fr", 65537)):
        p = field.modulus
        a, b = [0, 1, p - 1, p // 2, 12345], [p - 1, p - 1, p - 1, p // 3, 54321]
        x, y, out = (stream.to_device(field, field.pack(values)) for values in (a, b, a))
        for name, expected in (('multiply', int.__mul__), ('add', int.__add__), ('subtract', int.__sub__)):
            getattr(vectors, name)(stream, out, x, y)
            assert field.unpack(stream.to_host(out)) == [expected(*pair) % p for pair in zip(a, b)], (p, name)
print(len(compiled))
"""


def test_small_prime_fields_compute_beside_the_curves_from_a_cold_and_a_warm_cache(device, tmp_path):
    environment = os.environ | {"GROTH16_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", SCRIPT, device.name]
    cold, warm = (int(subprocess.check_output(command, cwd=ROOT, env=environment)) for _ in range(2))
    assert cold >= 3 and warm == 0
