"""A private PostgreSQL server on loopback."""

import contextlib
import glob
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.processes import free_port, wait_for

PASSWORD = "s3cret-of-the-database"


def find_programs():
    """The folder that holds the server's programs, or None."""
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default="")
    return Path(found).parent if found else None


class Postgres:
    def __init__(self, folder, settings):
        self.port = free_port()
        self.process = None
        self._folder, self._settings = folder, settings
        self._numbers = itertools.count()
        self._as_user = {"user": "nobody"} if os.geteuid() == 0 else {}  # It refuses to be root.
        (folder / "password").write_text(PASSWORD)
        if self._as_user:
            shutil.chown(folder, "nobody")
        initdb = [find_programs() / "initdb", "-D", "data", "-U", "stallwatch", "--no-sync"]
        initdb += ["--auth=scram-sha-256", "--pwfile=password", "-E", "UTF8", "--locale=C"]
        subprocess.run(initdb, cwd=folder, check=True, capture_output=True, **self._as_user)

    def url(self, name="postgres"):
        return f"postgresql://stallwatch:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def start(self):
        command = [find_programs() / "postgres", "-D", "data", "-p", str(self.port)]
        for setting in ("listen_addresses=127.0.0.1", "unix_socket_directories=", *self._settings):
            command += ["-c", setting]

        def ready():
            # After a kill, it refuses to start until the old server's children have gone.
            if self.process is None or self.process.poll() is not None:
                with open(self._folder / "log", "ab") as log:
                    self.process = subprocess.Popen(
                        command, cwd=self._folder, stdout=log, stderr=log, **self._as_user
                    )
            with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self.url()):
                return True

        wait_for(ready, "PostgreSQL")

    def stop(self, how=signal.SIGQUIT):
        self.process.send_signal(how)
        self.process.wait()

    def new_database(self):
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def drop_database(self, url):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@contextlib.contextmanager
def postgres_server(*settings):
    with tempfile.TemporaryDirectory(prefix="stallwatch-postgres-") as folder:
        server = Postgres(Path(folder), settings)
        try:
            server.start()
            yield server
        finally:
            if server.process:
                server.stop()
