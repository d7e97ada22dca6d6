import contextlib
import os
import resource
import stat
from pathlib import Path

import numpy as np
import pytest

from field.parameters import BN254
from prover.files.output import all_or_none, append_line, open_outputs
from prover.formats.bellman.assignment import write_assignment
from prover.formats.iden3.wtns import write_witness
from tests.cases import data_file
from tests.formats.support import load_assignment, refused, saved


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def write(paths, inputs=()):
    with open_outputs(paths, inputs) as files:
        for file in files:
            file.write(b"new")


def test_outputs_appear_only_at_the_end_and_keep_their_mode(tmp_path):
    saved(tmp_path / "old", b"old").chmod(0o600)
    with open_outputs([tmp_path / "old", str(tmp_path / "新 file"), tmp_path / "empty"]) as (old, new, _):
        old.write(b"1")
        new.write(b"2")
        assert (tmp_path / "old").read_bytes() == b"old" and not (tmp_path / "新 file").exists()
    assert contents(tmp_path) == {"old": b"1", "新 file": b"2", "empty": b""}
    assert stat.S_IMODE((tmp_path / "old").stat().st_mode) == 0o600


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failure_in_the_block_changes_nothing(failure, tmp_path):
    saved(tmp_path / "old", b"old")
    with pytest.raises(failure), open_outputs([tmp_path / "old", tmp_path / "new"]) as files:
        for file in files:
            file.write(b"half")
        raise failure
    assert contents(tmp_path) == {"old": b"old"}


def test_a_stream_that_fails_spares_the_files(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb"), pytest.raises(BrokenPipeError):
        write([f"/dev/fd/{writing}", saved(tmp_path / "old", b"old")])
    assert contents(tmp_path) == {"old": b"old"}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("folder", "is a directory"),
        ("absent/", "is a directory"),
        ("absent/proof", "directory does not exist"),
        ("key/proof", "cannot be written"),
        ("x" * 300, "cannot be written"),
        ("key", "overwrite the input"),
        ("folder/../key", "overwrite the input"),
        ("symbolic", "overwrite the input"),
        ("hard", "overwrite the input"),
        ("folder/../first", "same file as the output"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_paths_are_refused_before_the_work(name, words, tmp_path):
    key = saved(tmp_path / "key", b"key")
    (tmp_path / "folder").mkdir()
    (tmp_path / "symbolic").symlink_to(key)
    (tmp_path / "hard").hardlink_to(key)
    path, before = f"{tmp_path}/{name}", contents(tmp_path)
    with refused(path, words), open_outputs([tmp_path / "first", path], inputs=[key]):
        pytest.fail("the block ran")
    assert contents(tmp_path) == before


def test_a_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # The mode alone would not stop root.
    with refused(tmp_path / "old", "read-only"):
        write([saved(tmp_path / "old", b"old")])


def test_symbolic_links_are_written_through(tmp_path):
    (tmp_path / "link").symlink_to(saved(tmp_path / "old", b"old"))
    (tmp_path / "dangling").symlink_to("absent")
    write([tmp_path / "link", tmp_path / "dangling"])
    assert (tmp_path / "link").is_symlink() and (tmp_path / "dangling").is_symlink()
    assert contents(tmp_path) == dict.fromkeys(["link", "old", "dangling", "absent"], b"new")


def test_a_pipe_is_written_not_replaced_and_may_be_named_twice(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write([tmp_path / "pipe", tmp_path / "pipe"])
        assert reader.read() == b"newnew"


def test_a_descriptor_redirected_to_a_file_is_appended_to(tmp_path):
    with open(saved(tmp_path / "log", b"log "), "ab") as log:
        (tmp_path / "stdout").symlink_to(f"/dev/fd/{log.fileno()}")
        write([tmp_path / "stdout"])
    assert (tmp_path / "log").read_bytes() == b"log new"


@contextlib.contextmanager
def files_of_at_most(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_write_that_fails_names_its_output_and_spares_the_old_file(tmp_path):
    paths = [saved(tmp_path / "small", b"old"), saved(tmp_path / "large", b"old")]
    with refused(paths[1], "cannot be written"), files_of_at_most(100), open_outputs(paths) as (small, large):
        small.write(b"new")
        large.write(bytes(200))
    assert contents(tmp_path) == {"small": b"old", "large": b"old"}


def test_a_line_is_appended_whole_or_not_at_all(tmp_path):
    append_line(tmp_path / "old", "first")
    for path in tmp_path / "old", tmp_path / "new":
        with refused(path, "cannot be written"), files_of_at_most(100):
            append_line(path, "x" * 200)
    append_line(tmp_path / "old", "second")
    assert contents(tmp_path) == {"old": b"first\nsecond\n"}


def test_witnesses_and_assignments_are_private_even_over_a_public_file(tmp_path):
    saved(tmp_path / "old.wtns", b"old").chmod(0o644)
    with all_or_none():
        for name in "old.wtns", "new.wtns":
            write_witness(tmp_path / name, np.ones((1, 4), np.uint64), BN254)
        write_assignment(tmp_path / "new.npz", *load_assignment(data_file("bellman/mimc/assignment.npz")))
        assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("*.partial")] == [0o600] * 3
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()] == [0o600] * 3


def test_an_interrupt_between_two_renames_leaves_no_mixed_set(tmp_path, monkeypatch):
    def interrupted(partial, path):
        monkeypatch.undo()
        partial.replace(path)
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write([saved(tmp_path / "proof", b"old"), saved(tmp_path / "public", b"old")])
    assert contents(tmp_path) == {"proof": b"new", "public": b"new"}
