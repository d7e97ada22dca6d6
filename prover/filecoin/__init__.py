"""Filecoin's proofs: from vanilla proofs to the SNARKs that its verifier takes."""
