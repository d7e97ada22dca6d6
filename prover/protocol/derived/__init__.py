"""The derived key, with which a proof's quotient comes from derivatives. docs/derived-keys.md has the algebra."""
