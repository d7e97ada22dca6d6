"""Jobs and proofs in SQLite. What a method has written is on the disk when it returns."""

import contextlib
import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from prover.files.source import file_error
from prover.service.jobs import STATES, Job, State
from prover.service.provers import Proved

SCHEMA_VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE jobs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    key TEXT NOT NULL,
    priority TEXT NOT NULL,
    sizes TEXT NOT NULL,
    accepted REAL NOT NULL,
    idempotency_key TEXT UNIQUE,
    state TEXT NOT NULL,
    started REAL,
    finished REAL,
    error TEXT,
    cause TEXT
);
CREATE INDEX jobs_by_end ON jobs (finished);
CREATE TABLE proofs (
    job TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    part INTEGER NOT NULL,
    bytes BLOB NOT NULL,
    proof TEXT NOT NULL,
    public TEXT NOT NULL,
    worker TEXT NOT NULL,
    PRIMARY KEY (job, part)
);
PRAGMA user_version = {SCHEMA_VERSION};
COMMIT;
"""
_COLUMNS = "id, key, priority, sizes, accepted, idempotency_key, state, started, finished, error, cause"


class Store:
    """Threads may share one. Readers have their own connection, so that they never wait for a commit."""

    def __init__(self, path: Path) -> None:
        self._writing, self._reading = threading.Lock(), threading.Lock()
        try:
            path.touch(0o600)  # SQLite gives its other files the same mode
            self._writer = sqlite3.connect(path, check_same_thread=False)
            (version,) = self._writer.execute("PRAGMA user_version").fetchone()
            if version > SCHEMA_VERSION:
                self._writer.close()
                cause = f"has schema version {version}, newer than {SCHEMA_VERSION}"
                raise file_error(path, cause, "upgrade numba-groth16, or choose another --state")
            self._writer.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
            if not version:
                self._writer.executescript(_SCHEMA)
            self._reader = sqlite3.connect(path, check_same_thread=False)
        except sqlite3.Error as error:
            raise file_error(path, f"cannot hold the jobs ({error})", "restore it, or choose another --state") from None

    def add(self, job: Job) -> None:
        row = job.id, job.key, job.priority, json.dumps(job.sizes), job.accepted, job.idempotency_key
        with self._transaction() as database:
            database.execute(f"INSERT INTO jobs ({_COLUMNS}) VALUES (?,?,?,?,?,?,'queued',NULL,NULL,NULL,NULL)", row)

    def record(self, proofs: Iterable[tuple[str, int, Proved]], jobs: Iterable[Job]) -> None:
        """Adds partitions' proofs and updates jobs, all or nothing."""
        rows = [
            (job, part, made.proof.to_bytes(), made.proof.to_json(), made.proof.public_json(), made.worker)
            for job, part, made in proofs
        ]
        with self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO proofs VALUES (?,?,?,?,?,?)", rows)
            database.executemany(
                "UPDATE jobs SET state = ?, started = ?, finished = ?, error = ?, cause = ? WHERE id = ?",
                [(job.state, job.started, job.finished, job.error, job.cause, job.id) for job in jobs],
            )

    def forget(self, ended_before: float) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM jobs WHERE finished < ?", (ended_before,))

    def job(self, job_id: str) -> Job | None:
        return next(iter(self._jobs("id = ?", job_id)), None)

    def job_with(self, idempotency_key: str) -> Job | None:
        return next(iter(self._jobs("idempotency_key = ?", idempotency_key)), None)

    def unfinished(self) -> list[Job]:
        return self._jobs("finished IS NULL ORDER BY number")

    def latest_ended(self, count: int) -> list[Job]:
        return self._jobs("finished IS NOT NULL ORDER BY finished DESC LIMIT ?", count)

    def proofs(self, job_id: str) -> list[tuple[bytes, Any, list[str], str]]:
        """Each partition's 192 bytes, snarkjs's proof and public signals, and worker."""
        rows = self._select("SELECT bytes, proof, public, worker FROM proofs WHERE job = ? ORDER BY part", job_id)
        return [(packed, json.loads(proof), json.loads(public), worker) for packed, proof, public, worker in rows]

    def ended_counts(self) -> dict[State, int]:
        counts = dict(self._select("SELECT state, count(*) FROM jobs GROUP BY state"))
        return {state: counts.get(state, 0) for state in STATES[2:]}

    def close(self) -> None:
        with self._writing, self._reading:
            self._reader.close()
            self._writer.close()

    def _jobs(self, condition: str, *values: object) -> list[Job]:
        jobs = []
        for row in self._select(f"SELECT {_COLUMNS} FROM jobs WHERE {condition}", *values):
            fields: dict[str, Any] = dict(zip(_COLUMNS.split(", "), row, strict=True))
            fields["sizes"] = json.loads(fields["sizes"])
            parts = self._select("SELECT part FROM proofs WHERE job = ?", fields["id"])
            jobs.append(Job(**fields, proved={part for (part,) in parts}))
        return jobs

    def _select(self, query: str, *values: object) -> list[Any]:
        with self._reading:
            return self._reader.execute(query, values).fetchall()

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._writing, self._writer:
            yield self._writer
