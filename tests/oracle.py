"""Points with known logarithms, from py_arkworks."""

import functools
import random

from py_arkworks_bls12381 import G1Point, G2Point, Scalar

from field import G1, Fr
from tests.constants import R
from tests.reference.groth16 import coordinates


@functools.cache
def generator_times(group, logarithm):
    return coordinates((G1Point() if group is G1 else G2Point()) * Scalar(logarithm % R))


LOGARITHMS = [random.Random(i).randrange(R) for i in range(64)]
"""Few enough to be cached, so that equal points meet in buckets too."""


def upload_points(stream, group, logarithms):
    return stream.to_device(group.affine, group.pack([generator_times(group, each) for each in logarithms]))


def upload_plain(stream, values):
    return stream.to_device(Fr, Fr.pack(values, montgomery=False))


def download_plain(stream, array):
    return Fr.unpack(stream.to_host(array), montgomery=False)
