"""BN254's fields, groups and vectors, under the names that `field` gives BLS12-381's."""

from field.arrays.elements import vector_over
from field.arrays.points import vector_of_points
from field.fields import fields_of
from field.groups import groups_of
from field.parameters import BN254

__all__ = ["G1", "G2", "Fp", "Fp2", "Fp2Vector", "FpVector", "Fr", "FrVector", "G1Vector", "G2Vector"]

Fr, Fp, Fp2 = fields_of(BN254)
G1, G2 = groups_of(BN254)
FrVector, FpVector, Fp2Vector = map(vector_over, (Fr, Fp, Fp2))
G1Vector, G2Vector = map(vector_of_points, (G1, G2))
