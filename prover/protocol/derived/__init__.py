"""The derived key, with which a proof's quotient comes from derivatives. docs/less-work.md has the algebra."""
