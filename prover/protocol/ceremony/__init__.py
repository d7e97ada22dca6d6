"""Production keys by snarkjs's ceremony, byte for byte. docs/ceremony.md has its steps."""
