"""SnarkPack, version 2 (Gailly, Maller and Nitulescu, eprint 2021/529): one short proof for many under one key.

`argument` is the protocol, `transcript` its challenges, `record` its bytes and `srs` its setup. `scheme` pads and tests
what goes in and comes out, and `public` takes callers' inputs.
"""
