"""The files of circom and snarkjs: .zkey, .r1cs and .wtns."""
