"""What a driver's error means for the store."""

import os
import shutil
import sqlite3
from pathlib import Path

from stallwatch_collector.model.errors import WriteTrouble

_QUERY_CANCELED = "57014"
_SHM_BYTES = 32_768
_TROUBLES: dict[object, WriteTrouble] = {
    sqlite3.SQLITE_READONLY: WriteTrouble.READ_ONLY,
    sqlite3.SQLITE_FULL: WriteTrouble.FULL,
    sqlite3.SQLITE_CORRUPT: WriteTrouble.CORRUPT,
    sqlite3.SQLITE_NOTADB: WriteTrouble.CORRUPT,
    "25006": WriteTrouble.READ_ONLY,
    "42501": WriteTrouble.READ_ONLY,  # The role lacks a privilege.
    "53100": WriteTrouble.FULL,
    "XX001": WriteTrouble.CORRUPT,
    "XX002": WriteTrouble.CORRUPT,
}


def _code(error: BaseException) -> object:
    # SQLite's extended codes keep the kind in their lowest byte.
    return getattr(error, "sqlstate", None) or getattr(error, "sqlite_errorcode", 0) & 0xFF


def trouble_of(error: BaseException) -> WriteTrouble | None:
    return _TROUBLES.get(_code(error))


def is_read_only(file: Path) -> bool:
    """SQLite reports only an I/O error when that happens to a file that is open."""
    return os.access(file, os.R_OK) and not os.access(file, os.W_OK)


def lacks_room(error: BaseException, file: Path) -> bool:
    """SQLite reports only an I/O error when it has no room for the `-shm` file."""
    is_io = _code(error) == sqlite3.SQLITE_IOERR
    return is_io and file.exists() and shutil.disk_usage(file).free < _SHM_BYTES


def is_over_time(error: BaseException) -> bool:
    return _code(error) in (_QUERY_CANCELED, sqlite3.SQLITE_INTERRUPT)
