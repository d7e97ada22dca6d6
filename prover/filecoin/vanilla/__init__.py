"""Vanilla proofs: the Merkle paths and labels that Lotus or Curio reads from a sector, for a SNARK to compress."""
