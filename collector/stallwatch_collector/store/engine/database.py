"""Opens SQLite or PostgreSQL, and hands out transactions whose failures name their cause."""

import contextlib
import fcntl
import os
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import unquote

import sqlalchemy as sa
import tenacity
from sqlalchemy.exc import ArgumentError, DBAPIError

from stallwatch_collector.model.errors import StoreUnavailableError, WriteTrouble, may_have_passed
from stallwatch_collector.model.ids import hashed_id
from stallwatch_collector.model.readers import CURRENT_READER, Reader
from stallwatch_collector.store.engine import bulk, failures, migrate, schema
from stallwatch_proto.errors import StallwatchError

if TYPE_CHECKING:
    from stallwatch_collector.store.engine.failover import DatabaseHosts

SQLITE_FILE = "stallwatch.db"
READ_LIMIT_SECONDS = 20
_SQLITE_WAIT_SECONDS = 60
_SQLITE_POLL_SECONDS = 0.11  # A writer that has waited a while tries again every 0.1 s.
_SEVERAL_HOSTS = re.compile(r"(postgres[\w+]*://(?:[^@]*@)?)([^@/?]*,[^@/?]*)(/[^@?]*)?(?:\?(.*))?")

# Without an adapter, sqlite3 searches each None and bool for one, which costs more than its insert.
sqlite3.register_adapter(type(None), {}.get)  # type: ignore[arg-type]
sqlite3.register_adapter(bool, int)


def database_url(db: str | None, data_dir: Path) -> str:
    return db or sa.URL.create("sqlite", database=str(data_dir / SQLITE_FILE)).render_as_string()


class Database:
    def __init__(self, url: sa.URL, *, as_is: bool = False) -> None:
        """`as_is` keeps an SQLite file's kind of journal, so that reading changes no byte."""
        self.is_postgres = url.get_backend_name() == "postgresql"
        self.file = None if self.is_postgres else Path(url.database or "")
        place = {key: url.query[key] for key in ("host", "port") if key in url.query}
        self.name = str(self.file or unquote(str(url.set(drivername="postgresql", query=place))))
        """Safe to show: it holds no password."""
        self._servers: DatabaseHosts | None = None
        if self.is_postgres:
            self._engine, self._servers = _postgres_engine(url, self._forget)
        else:
            self._engine = _sqlite_engine(url, as_is)
        self.on_corruption: Callable[[], None] = lambda: None
        self._known: dict[str, Any] = {}
        self._relied_on, self._snapshots = threading.local(), threading.local()
        self.known_lock = threading.Lock()
        # SQLite has one writer, and its own way of waiting is to poll.
        self.turn_to_write: contextlib.AbstractContextManager[Any]
        self.turn_to_write = contextlib.nullcontext() if self.is_postgres else threading.Lock()

    @property
    def known(self) -> dict[str, Any]:
        """Ids and partitions that this process has seen committed.

        A promoted standby may lack them. So each thread keeps to the memory that it began with,
        and once that is outdated its next write fails, and it starts again with the new one.
        """
        known: dict[str, Any] = vars(self._relied_on).setdefault("known", self._known)
        return known

    def _forget(self) -> None:
        self._known = {}

    @classmethod
    def open(cls, url: str, *, create: bool = True) -> Self:
        """Connects, and brings the schema up to date: once, however many start together."""
        database = cls(parse_url(url))
        if database.file and not database.file.exists():
            if not create:
                raise StallwatchError(
                    f"there is no database at {database.file}; run `stallwatch up`, import some"
                    " history, or name another with --data-dir, --db or --url"
                )
            try:
                database.file.parent.mkdir(parents=True, exist_ok=True)
                database.file.touch(mode=0o640)
            except OSError as error:
                raise StallwatchError(
                    f"cannot create the database in {database.file.parent}: {error.strerror};"
                    " choose a writable folder with --data-dir"
                ) from None
        try:
            with database.read() as connection:
                revision = migrate.revision_of(connection, database.name)
            pending = migrate.steps_after(revision)
            for _ in pending if revision else pending[:1]:
                database._take_step(pending)
        except BaseException:
            database.close()
            raise
        return database

    # An older replica's commit may deadlock with a step, and SQLite waits for a lock only so long.
    @tenacity.retry(
        retry=tenacity.retry_if_exception(may_have_passed),
        stop=tenacity.stop_after_attempt(5),
        reraise=True,
    )
    def _take_step(self, pending: list[str]) -> None:
        with self.write(lock="migrate") as connection:
            migrate.advance(connection, self.name, pending)

    def close(self) -> None:
        """Closes the connections. Later use opens new ones, which is what a fork needs."""
        if self._servers:
            self._servers.close()
        self._engine.dispose()

    @contextlib.contextmanager
    def read(self, limit_seconds: float = READ_LIMIT_SECONDS) -> Iterator[sa.Connection]:
        """One consistent snapshot. Its statements end when the reader that asked has left."""
        reader = CURRENT_READER.get() or Reader()
        reader.check()
        if shared := vars(self._snapshots).get("connection"):
            yield shared
            return
        with self._connect() as connection:
            driver: Any = connection.connection.dbapi_connection
            if self.is_postgres:
                connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
                connection.exec_driver_sql(
                    f"SET LOCAL statement_timeout = {limit_seconds * 1e3:.0f}"
                )
                with reader.interrupted_by(partial(_cancel, driver)):
                    yield connection
                return
            deadline = time.monotonic() + limit_seconds
            driver.set_progress_handler(
                lambda: reader.has_left or time.monotonic() > deadline, 1_000_000
            )
            try:
                connection.exec_driver_sql("PRAGMA temp_store = FILE")  # Large sorts spill.
                connection.exec_driver_sql("BEGIN")
                yield connection
            finally:
                if not connection.invalidated:
                    driver.set_progress_handler(None, 0)

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[None]:
        """Meanwhile all of this thread's reads see the same data, so that their totals agree."""
        with self.read() as connection:
            outer = vars(self._snapshots).get("connection")
            self._snapshots.connection = connection
            try:
                yield
            finally:
                self._snapshots.connection = outer

    @contextlib.contextmanager
    def write(self, *, lock: str | None = None) -> Iterator[sa.Connection]:
        """Commits on leaving. Transactions that name the same lock run one at a time."""
        with self.turn_to_write, self._connect() as connection:
            if vars(self._relied_on).get("known", self._known) is not self._known:
                raise self._unavailable("its primary has changed", WriteTrouble.UNREACHABLE)
            driver: Any = connection.connection.dbapi_connection
            if self.is_postgres and not driver.writable:
                # A promotion lets it write too, before we have forgotten what the old primary knew.
                raise self._unavailable("the server is read-only", WriteTrouble.READ_ONLY)
            connection.begin()  # Or a transaction of nothing but COPY would not be committed.
            if not self.is_postgres:
                connection.exec_driver_sql(
                    "PRAGMA temp_store = MEMORY"
                )  # For statements' journals.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            elif lock:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(hashed_id(lock))))
            yield connection
            connection.commit()

    @contextlib.contextmanager
    def try_lock(self, name: str) -> Iterator[bool]:
        """Whether this process, of all that share the database, gets to run a periodic job."""
        if self.file is None:
            with self._connect() as connection:
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
                claim = sa.select(sa.func.pg_try_advisory_xact_lock(hashed_id(name)))
                yield bool(connection.scalar(claim))
            return
        try:
            # Reading is enough, so the file serves whichever user's process made it.
            descriptor = os.open(f"{self.file}.{name}.lock", os.O_RDONLY | os.O_CREAT, 0o644)
        except OSError as error:
            raise StallwatchError(f"{error.filename}: {error.strerror}") from None
        with open(descriptor) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                yield False
            else:
                yield True

    def give_way(self) -> None:
        """Called between the transactions of a long job. SQLite's writers poll and do not queue."""
        if not self.is_postgres:
            time.sleep(_SQLITE_POLL_SECONDS)

    def check(self) -> None:
        with self.read(2) as connection:
            connection.exec_driver_sql("SELECT 1 FROM progress_marks LIMIT 1")

    def check_writing(self, now_ms: int) -> None:
        with self.write() as connection:
            bulk.upsert(connection, schema.marks, [("write_checked_ms", now_ms)], bulk.REPLACE)

    @contextlib.contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        driver = self._engine.dialect.loaded_dbapi  # Its own errors come from COPY and the like.
        in_use = self._servers.in_use() if self._servers else contextlib.nullcontext()
        connection = None
        try:
            with in_use, self._engine.connect() as connection:
                yield connection
        except sa.exc.TimeoutError:
            busy = "the database is busy with other requests"
            raise StoreUnavailableError(busy, WriteTrouble.STALLED) from None
        except (DBAPIError, driver.Error) as error:
            cause = getattr(error, "orig", error)
            if failures.is_over_time(cause):
                raise StallwatchError(
                    "the query took too long; ask for a shorter period, or add a filter"
                ) from None
            trouble = failures.trouble_of(cause)
            ours = driver.IntegrityError, driver.DataError, driver.ProgrammingError
            if connection and not trouble and isinstance(cause, ours):
                raise
            reason = " ".join(str(cause).split()[:60])
            if self.file and failures.lacks_room(cause, self.file):
                reason, trouble = "its disk is full", WriteTrouble.FULL
            raise self._unavailable(reason, trouble or WriteTrouble.UNREACHABLE) from None

    def _unavailable(self, reason: str, trouble: WriteTrouble) -> StoreUnavailableError:
        vars(self._relied_on).clear()
        if trouble is WriteTrouble.UNREACHABLE and self.file and failures.is_read_only(self.file):
            trouble = WriteTrouble.READ_ONLY
        if trouble is WriteTrouble.CORRUPT:
            self.on_corruption()
        if trouble is WriteTrouble.READ_ONLY and self._servers:
            self._servers.lacks_primary = True
            reason += self._servers.failures
        return StoreUnavailableError(f"database {self.name}: {reason}", trouble)


def _cancel(driver: Any) -> None:
    with contextlib.suppress(driver.Error):  # The statement's own limit still ends it.
        driver.cancel_safe(timeout=2)


def parse_url(url: str) -> sa.URL:
    expected = "--db must look like sqlite:///PATH or postgresql://USER:PASSWORD@HOST/NAME"
    if several := _SEVERAL_HOSTS.fullmatch(url):  # libpq's way to list them, as SQLAlchemy's.
        start, hosts, path, query = several.groups("")
        pairs = [re.fullmatch(r"\[?(.*?)\]?(?::(\d+))?", each) for each in hosts.split(",")]
        names, ports = zip(*(pair.groups("5432") for pair in pairs if pair), strict=True)
        url = f"{start}{path or '/'}?host={','.join(names)}&port={','.join(ports)}&{query}"
    try:
        parsed = sa.make_url(url)
    except (ArgumentError, ValueError):
        raise StallwatchError(expected) from None
    backend = parsed.get_backend_name()
    if backend in ("postgresql", "postgres"):
        if "@" in (parsed.host or "") + (parsed.database or ""):
            # Part of the password would be taken for the host, and so appear in messages.
            raise StallwatchError("--db: write an @ in the password as %40")
        return parsed.set(drivername="postgresql+psycopg")
    if backend != "sqlite" or parsed.database in (None, "", ":memory:"):
        raise StallwatchError(expected)
    return parsed


def _postgres_engine(
    url: sa.URL, on_new_primary: Callable[[], None]
) -> tuple[sa.Engine, "DatabaseHosts"]:
    from stallwatch_collector.store.engine.failover import CONNECT_SECONDS, DatabaseHosts

    # Without these, a server that vanishes would hold up ingest for a quarter of an hour.
    defaults = {
        "application_name": "stallwatch",
        "connect_timeout": CONNECT_SECONDS,
        "keepalives_idle": 10,
        "keepalives_interval": 5,
        "tcp_user_timeout": 30_000,
    }
    try:
        _, parameters = url.get_dialect()().create_connect_args(url)
    except ArgumentError:
        raise StallwatchError("--db: give each host one port, as in HOST:5432,HOST:5432") from None
    servers = DatabaseHosts(defaults | dict(parameters), on_new_primary)
    engine = sa.create_engine(
        "postgresql+psycopg://",
        creator=lambda: servers.connect(),
        hide_parameters=True,
        pool_pre_ping=True,
        pool_size=4,
        max_overflow=8,
    )
    return engine, servers


def _sqlite_engine(url: sa.URL, as_is: bool) -> sa.Engine:
    engine = sa.create_engine(
        url,
        hide_parameters=True,
        max_overflow=16,
        connect_args={"timeout": _SQLITE_WAIT_SECONDS, "isolation_level": None},
    )

    @sa.event.listens_for(engine, "connect")
    def configure(driver: sqlite3.Connection, _record: object) -> None:
        if not as_is:
            _enter_wal_mode(driver)
        driver.execute("PRAGMA synchronous = FULL")  # An acknowledgement outlives a power cut.
        driver.execute("PRAGMA cache_size = -32000")
        driver.execute("PRAGMA wal_autocheckpoint = 8000")
        driver.execute("PRAGMA journal_size_limit = 67108864")

    return engine


@tenacity.retry(
    retry=tenacity.retry_if_exception_message(match="database is locked"),
    stop=tenacity.stop_after_delay(_SQLITE_WAIT_SECONDS),
    wait=tenacity.wait_fixed(0.02),
    reraise=True,
)
def _enter_wal_mode(driver: sqlite3.Connection) -> None:
    """The switch does not wait for other connections by itself."""
    driver.execute("PRAGMA journal_mode = WAL")
