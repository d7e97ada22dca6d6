"""Jobs and proofs in SQLite. What a method has written is on the disk when it returns."""

import contextlib
import json
import shutil
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from prover.errors import InputError
from prover.files.source import file_error
from prover.formats.proofs import proof_members
from prover.service.errors import StorageError
from prover.service.filecoin import VanillaProofs
from prover.service.jobs import ENDED_STATES, JobRecord, State
from prover.service.kinds import JobKind
from prover.service.provers import Proved, Spent

_MIGRATIONS = (
    """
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
    """,
    """
    ALTER TABLE jobs ADD COLUMN statement TEXT;
    ALTER TABLE jobs ADD COLUMN request_id TEXT;
    ALTER TABLE jobs ADD COLUMN digest TEXT;
    CREATE INDEX jobs_by_digest ON jobs (digest) WHERE digest IS NOT NULL;
    CREATE INDEX jobs_by_state ON jobs (state);
    CREATE INDEX jobs_by_key ON jobs (key);
    ALTER TABLE proofs ADD COLUMN loading REAL NOT NULL DEFAULT 0;
    ALTER TABLE proofs ADD COLUMN synthesis REAL NOT NULL DEFAULT 0;
    ALTER TABLE proofs ADD COLUMN proving REAL NOT NULL DEFAULT 0;
    """,
    """
    ALTER TABLE jobs ADD COLUMN subject TEXT;
    ALTER TABLE jobs ADD COLUMN reduce_inputs TEXT;
    ALTER TABLE jobs ADD COLUMN ran REAL NOT NULL DEFAULT 0;
    UPDATE jobs SET ran = coalesce(finished - started, 0);
    CREATE INDEX failures_by_end ON jobs (state, finished) WHERE state = 'failed';
    """,
)
"""Each takes the schema from its index to the next version. A new store runs them all."""
SCHEMA_VERSION = len(_MIGRATIONS)

_GIVEN = "id", "key", "priority", "accepted", "idempotency_key", "request_id", "digest"
_CHANGING = "state", "started", "finished", "error", "cause", "ran"
_OF_KIND = "sizes", "reduce_inputs", "statement", "subject"
"""Fields of a `JobKind`, in JSON."""
_INSERTED = *_GIVEN, *_CHANGING, *_OF_KIND
_INSERT = f"INSERT INTO jobs ({', '.join(_INSERTED)}) VALUES (:{', :'.join(_INSERTED)})"
_UPDATE = f"UPDATE jobs SET {', '.join(f'{name} = :{name}' for name in _CHANGING)} WHERE id = :id"
_FILTERS = {
    "state": "state = ?",
    "key": "key = ?",
    "before": "number < ?",
    "ids": "id IN (SELECT value FROM json_each(?))",
    "search": "instr(lower(id || char(10) || coalesce(request_id, idempotency_key, '')), lower(?))",
}
_DAMAGE_CODES = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR  # the last: a table is missing
_NEARLY_FULL = 2**20


class DamagedStoreError(InputError):
    """Trying again cannot help."""


class StoredProof(NamedTuple):
    packed: bytes
    proof: dict[str, Any]
    public: list[str]
    worker: str
    spent: Spent


class Store:
    """Threads may share one. Each reads through its own connection, so that it waits for no commit and no search.

    Every method raises `StorageError` for a fault that may pass, and `DamagedStoreError` for one that will not.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._writing = threading.Lock()
        self._readers = threading.local()
        self._latest: dict[str, StoredProof] = {}
        """The last commit's jobs of one partition, whose clients are about to be answered."""
        self._damage: DamagedStoreError | None = None
        with self._translating_errors(), contextlib.ExitStack() as on_failure:
            self._writer = on_failure.enter_context(contextlib.closing(sqlite3.connect(path, check_same_thread=False)))
            self._prepare(self._writer)
            on_failure.pop_all()

    def _prepare(self, database: sqlite3.Connection) -> None:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if not 0 <= version <= SCHEMA_VERSION:
            cause = f"has schema version {version}, newer than {SCHEMA_VERSION}"
            raise file_error(self._path, cause, "upgrade numba-groth16, or choose another --state")
        if database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise self._damaged("it fails SQLite's integrity check")
        if version:  # another program's database must be refused before anything is written to it
            database.execute("SELECT idempotency_key, worker FROM jobs, proofs LIMIT 0")
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
        if steps := "".join(_MIGRATIONS[version:]):
            database.executescript(f"BEGIN; {steps} PRAGMA user_version = {SCHEMA_VERSION}; COMMIT;")

    def require_sound(self) -> None:
        """Raises if any caller has met damage."""
        if self._damage:
            raise self._damage

    def add(self, jobs: Iterable[JobRecord]) -> None:
        """Gives each its number."""
        with self._transaction() as database:
            for job in jobs:
                kind = {name: json.dumps(getattr(job.kind, name, None)) for name in _OF_KIND}
                job.number = database.execute(_INSERT, vars(job) | kind).lastrowid or 0

    def record(self, proofs: Iterable[tuple[JobRecord, int, Proved]], jobs: Iterable[JobRecord]) -> None:
        """Adds partitions' proofs and updates jobs, all or nothing."""
        rows = []
        latest = {}
        for job, part, (proof, worker, spent) in proofs:
            own = StoredProof(proof.to_bytes(), proof_members(proof.points), [*map(str, proof.public)], worker, spent)
            rows.append((job.id, part, own.packed, json.dumps(own.proof), json.dumps(own.public), worker, *spent))
            if job.kind.partitions == 1:
                latest[job.id] = own
        with self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO proofs VALUES (?,?,?,?,?,?,?,?,?)", rows)
            database.executemany(_UPDATE, map(vars, jobs))
        self._latest = latest

    def forget(self, ended_before: float) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM jobs WHERE finished < ?", (ended_before,))

    def job(self, job_id: str) -> JobRecord | None:
        return next(iter(self._jobs("id = ?", job_id)), None)

    def repeated_by(self, job: JobRecord) -> JobRecord | None:
        """One with the same Idempotency-Key, or one with the same digest that has neither failed nor been cancelled."""
        condition = "idempotency_key = ? OR (digest = ? AND state NOT IN ('failed', 'cancelled'))"
        return next(iter(self._jobs(condition, job.idempotency_key, job.digest)), None)

    def unfinished(self) -> list[JobRecord]:
        return self._jobs("finished IS NULL ORDER BY number")

    def latest_ended(self, count: int) -> list[JobRecord]:
        return self._jobs("finished IS NOT NULL ORDER BY finished DESC LIMIT ?", count)

    def latest_failed(self, count: int) -> list[JobRecord]:
        return self._jobs("state = 'failed' ORDER BY finished DESC LIMIT ?", count)

    def newest(self, count: int, **given: object) -> list[JobRecord]:
        """Those that pass each of `_FILTERS` that is given, the last accepted first."""
        tests = {_FILTERS[name]: value for name, value in given.items() if value is not None}
        return self._jobs(f"{' AND '.join(tests) or 'true'} ORDER BY number DESC LIMIT ?", *tests.values(), count)

    def proofs(self, job_id: str) -> list[StoredProof]:
        if latest := self._latest.get(job_id):
            return [latest]
        columns = "bytes, proof, public, worker, loading, synthesis, proving"
        rows = self._select(f"SELECT {columns} FROM proofs WHERE job = ? ORDER BY part", job_id)
        return [
            StoredProof(packed, self._parsed(proof), self._parsed(public), worker, Spent(*spent))
            for packed, proof, public, worker, *spent in rows
        ]

    def ended_counts(self) -> dict[State, int]:
        counts = dict(self._select("SELECT state, count(*) FROM jobs GROUP BY state"))
        return {state: counts.get(state, 0) for state in ENDED_STATES}

    def close(self) -> None:
        self._readers = threading.local()  # which closes them
        with self._writing:
            self._writer.close()

    def _jobs(self, condition: str, *values: object) -> list[JobRecord]:
        jobs = []
        proved = "SELECT json_group_array(part) FROM proofs WHERE job = id"
        query = f"SELECT number, ({proved}), {', '.join(_INSERTED)} FROM jobs WHERE {condition}"
        for number, parts, *row in self._select(query, *values):
            fields: dict[str, Any] = dict(zip(_INSERTED, row, strict=True))
            sizes, reduces, statement, subject = (self._parsed(fields.pop(name) or "null") for name in _OF_KIND)
            common = tuple(sizes), bool(reduces)
            kind = VanillaProofs(*common, statement, subject or {}) if statement else JobKind(*common)
            jobs.append(JobRecord(**fields, kind=kind, number=number, proved=set(json.loads(parts))))
        return jobs

    def _parsed(self, text: str) -> Any:
        try:
            return json.loads(text)
        except (ValueError, TypeError):
            raise self._damaged("a row is garbled") from None

    def _select(self, query: str, *values: object) -> list[Any]:
        with self._translating_errors():
            if not hasattr(self._readers, "own"):
                self._readers.own = sqlite3.connect(f"{self._path.absolute().as_uri()}?mode=rw", uri=True)
            return list(self._readers.own.execute(query, values))

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._translating_errors(), self._writing, self._writer:
            yield self._writer

    @contextlib.contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # the upper bits refine it
            if code in _DAMAGE_CODES:
                raise self._damaged(str(error)) from None
            raise StorageError(str(error), code == sqlite3.SQLITE_FULL or self._is_disk_full()) from None

    def _is_disk_full(self) -> bool:
        """SQLite reports no room for its shared-memory file as a general I/O error."""
        with contextlib.suppress(OSError):
            return shutil.disk_usage(self._path.parent).free < _NEARLY_FULL
        return False

    def _damaged(self, reason: str) -> DamagedStoreError:
        cause = file_error(self._path, f"cannot hold the jobs ({reason})", "restore it, or choose another --state")
        self._damage = DamagedStoreError(str(cause))
        return self._damage
