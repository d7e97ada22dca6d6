"""Two small WebAssembly modules that run beside a circuit's, so that nothing crosses into Python for each wire.

`RUNTIME` is all that the circuit can import. `DRIVER` loops over its inputs and its wires.
"""

from collections.abc import Iterator

import numpy as np

from field.parameters import SCALAR_BYTES, SCALAR_LIMBS

ERROR, TEXT, VALUE = 1, 2, 3
"""The runtime's journal is a series of records: one of these bytes, then a scalar, or text that ends in a zero."""
JOURNAL_BYTES = 4 << 20
"""What `log` may fill. A page after it is kept for errors."""

RECORD = np.dtype([("hash", "<u8"), ("index", "<u8"), ("value", "<u8", SCALAR_LIMBS)])
"""One value of an input, as the driver takes it."""
CHUNK = 1 << 16
"""The most records, or wires, that one call of the driver moves."""

_PAGE = 1 << 16
_LONGEST_MESSAGE = 256

RUNTIME = f"""(module
  (type $character (func (result i32)))
  (type $copy (func (param i32)))
  (table (export "callbacks") 2 funcref)  ;; filled by the driver, since the circuit does not exist yet
  (memory (export "memory") {JOURNAL_BYTES // _PAGE + 1})
  (global $end (export "end") (mut i32) (i32.const 0))
  (global $code (export "code") (mut i32) (i32.const 0))

  (func $put (param $byte i32)
    (i32.store8 (global.get $end) (local.get $byte))
    (global.set $end (i32.add (global.get $end) (i32.const 1))))
  (func $has_room (param $limit i32) (result i32) (i32.lt_u (global.get $end) (local.get $limit)))
  (func $record_message (param $tag i32) (param $limit i32) (local $byte i32) (local $stop i32)
    (if (i32.eqz (call $has_room (local.get $limit))) (then (return)))
    (call $put (local.get $tag))
    (local.set $stop (i32.add (global.get $end) (i32.const {_LONGEST_MESSAGE})))
    (loop $next
      (local.set $byte (select
        (i32.and (call_indirect (type $character) (i32.const 0)) (i32.const 255)) (i32.const 0)
        (call $has_room (local.get $stop))))
      (call $put (local.get $byte))
      (br_if $next (local.get $byte))))

  (func $error (export "printErrorMessage")
    (call $record_message (i32.const {ERROR}) (i32.const {JOURNAL_BYTES + _PAGE // 2})))
  (func (export "writeBufferMessage") (call $record_message (i32.const {TEXT}) (i32.const {JOURNAL_BYTES})))
  (func (export "showSharedRWMemory")
    (if (call $has_room (i32.const {JOURNAL_BYTES})) (then
      (call $put (i32.const {VALUE}))
      (call_indirect (type $copy) (global.get $end) (i32.const 1))
      (global.set $end (i32.add (global.get $end) (i32.const {SCALAR_BYTES}))))))
  (func (export "printDebug") (param i32))
  (func (export "exceptionHandler") (param $code i32)
    (global.set $code (local.get $code))
    (call $error)  ;; before circom 2.0.7, the message waits in the buffer
    unreachable))
"""

DRIVER = f"""(module
  (import "runtime" "callbacks" (table $callbacks 2 funcref))
  (import "runtime" "memory" (memory $journal 1))
  (import "circuit" "memory" (memory $circuit 1))
  (import "circuit" "getMessageChar" (func $character (result i32)))
  (import "circuit" "getSharedRWMemoryStart" (func $shared (result i32)))
  (import "circuit" "init" (func $init (param i32)))
  (import "circuit" "setInputSignal" (func $set (param i32 i32 i32)))
  (import "circuit" "getWitness" (func $get (param i32)))
  (memory $buffer (export "memory") {CHUNK * RECORD.itemsize // _PAGE})
  (elem (table $callbacks) (i32.const 0) func $character $copy_to_journal)

  (func $copy_to_journal (param $to i32)
    (memory.copy $journal $circuit (local.get $to) (call $shared) (i32.const {SCALAR_BYTES})))
  (func (export "begin") (call $init (i32.const 0)))

  ;; The circuit runs as its last input is set.
  (func (export "set_inputs") (param $count i32) (local $record i32)
    (loop $next
      (memory.copy $circuit $buffer
        (call $shared) (i32.add (local.get $record) (i32.const 16)) (i32.const {SCALAR_BYTES}))
      (call $set
        (i32.load $buffer offset=4 (local.get $record))
        (i32.load $buffer (local.get $record))
        (i32.load $buffer offset=8 (local.get $record)))
      (local.set $record (i32.add (local.get $record) (i32.const {RECORD.itemsize})))
      (br_if $next (local.tee $count (i32.sub (local.get $count) (i32.const 1))))))

  (func (export "get_wires") (param $first i32) (param $count i32) (local $i i32) (local $from i32) (local $to i32)
    (local.set $from (call $shared))
    (loop $next
      (call $get (i32.add (local.get $first) (local.get $i)))
      (v128.store $buffer (local.get $to) (v128.load $circuit (local.get $from)))
      (v128.store $buffer offset=16 (local.get $to) (v128.load $circuit offset=16 (local.get $from)))
      (local.set $to (i32.add (local.get $to) (i32.const {SCALAR_BYTES})))
      (br_if $next (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $count))))))
"""


def add_record(journal: bytearray, logged: str | bytes) -> None:
    """As the runtime would, for a text or a scalar."""
    if len(journal) < JOURNAL_BYTES:
        journal += bytes([VALUE, *logged]) if isinstance(logged, bytes) else bytes([TEXT, *logged.encode(), 0])


def read_journal(journal: bytes) -> Iterator[tuple[int, str]]:
    """Each record's kind and text. Control characters, which could drive a terminal, become spaces."""
    at = 0
    while at < len(journal):
        kind, start = journal[at], at + 1
        if kind == VALUE:
            at = start + SCALAR_BYTES
            yield kind, str(int.from_bytes(journal[start:at], "little"))
        else:
            at = journal.find(0, start) + 1 or len(journal)
            text = journal[start:at].removesuffix(b"\0").decode(errors="replace")
            yield kind, text if text == "\n" else "".join(each if each.isprintable() else " " for each in text)


def logged_lines(journal: bytes, has_line_ends: bool) -> Iterator[str]:
    """Before circom 2.0.7, `log` took one value, and wrote no end of a line."""
    words: list[str] = []
    for kind, text in read_journal(journal):
        if kind != ERROR and text != "\n":
            words.append(text)
        if (kind, text) == (TEXT, "\n") or (words and not has_line_ends):
            yield " ".join(words)
            words = []
    if words:
        yield " ".join(words)
    if len(journal) >= JOURNAL_BYTES:
        yield f"(the log is cut off at {JOURNAL_BYTES >> 20} MiB)"
