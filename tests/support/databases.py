"""Throwaway databases of both kinds, and a side door into them."""

import contextlib
import os
import resource
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psutil
import sqlalchemy as sa

from tests.support.waiting import eventually, free_port


def postgres_programs():
    """The folder with PostgreSQL's server programs, or None."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class PostgresServer:
    def __init__(self, programs):
        self._programs = programs
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL will not run as root
        self._folder = Path(tempfile.mkdtemp(prefix="smriti-postgres-"))
        self.port = free_port()
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--auth=trust", "--username=smriti", "--encoding=UTF8", "--no-locale", "--no-sync")
        self.start()

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self._folder} -c fsync=off"  # no test cuts the power
        self._run("pg_ctl", "start", "--wait", f"--log={self._folder}/log", f"--options={options}")

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    @contextlib.contextmanager
    def hung(self):
        supervisor = psutil.Process(int((self._folder / "data/postmaster.pid").read_text().split()[0]))
        supervisor.suspend()
        processes = [*supervisor.children(), supervisor]
        try:
            for process in processes:
                process.suspend()
            yield
        finally:
            for process in processes:
                process.resume()

    def remove(self):
        self.stop()
        shutil.rmtree(self._folder)

    def new_database(self):
        name, server = f"test_{uuid.uuid4().hex}", f"postgresql://smriti@127.0.0.1:{self.port}"
        Database(f"{server}/postgres").sql(f"CREATE DATABASE {name}")
        return Database(f"{server}/{name}")

    def _run(self, program, *arguments):
        command = [self._programs / program, f"--pgdata={self._folder}/data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)


def pgbouncer_program():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


class Pooler:
    """PgBouncer in transaction mode, in front of a PostgresServer. It takes its few connections in turn."""

    def __init__(self, server):
        self.port, self._server_port = free_port(), server.port
        self._folder = Path(tempfile.mkdtemp(prefix="smriti-pooler-"))
        self._folder.chmod(0o755)
        (self._folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port} user=smriti\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 6\nserver_round_robin = 1\nserver_login_retry = 1\n"
        )
        command = [pgbouncer_program(), "--quiet", "pgbouncer.ini"]
        self._process = subprocess.Popen(command, cwd=self._folder, user="nobody" if os.geteuid() == 0 else None)
        eventually(self._is_listening)

    def url_of(self, database):
        return database.url.replace(f":{self._server_port}/", f":{self.port}/")

    def remove(self):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder)

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Database:
    def __init__(self, url):
        self.url = url
        self.is_sqlite = url.startswith("sqlite")
        driver_url = url.replace("postgresql:", "postgresql+psycopg:")
        self.engine = sa.create_engine(driver_url, poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")

    def sql(self, text, **values):
        with self.engine.connect() as connection:
            result = connection.execute(sa.text(text), values)
            return result.all() if result.returns_rows else None

    def count(self, table):
        return self.sql(f"SELECT count(*) FROM {table}")[0][0]

    def files(self):
        path = Path(self.engine.url.database)
        return [file for file in path.parent.glob(f"{path.name}*") if file.is_file()]

    def size(self):
        if self.is_sqlite:
            return sum(path.stat().st_size for path in self.files())
        return self.sql("SELECT pg_database_size(current_database())")[0][0]

    def holds(self, text):
        """Whether any row has the text; on SQLite, whether any byte of the files does."""
        if self.is_sqlite:
            return any(text.encode() in path.read_bytes() for path in self.files())
        tables = sa.inspect(self.engine).get_table_names()
        return any(text in repr(tuple(row)) for table in tables for row in self.sql(f"SELECT * FROM {table}"))

    @contextlib.contextmanager
    def writes_blocked(self):
        with self.engine.connect() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else "BEGIN; LOCK contents IN SHARE MODE")
            yield
            connection.exec_driver_sql("ROLLBACK")

    @contextlib.contextmanager
    def disk_full(self, workers, log_bytes):
        """SQLite's files meet a real size limit, with room for the log. PostgreSQL raises a full disk's error."""

        def limit_files(size):
            for worker in workers if self.is_sqlite else ():
                worker.rlimit(psutil.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

        limit_files(log_bytes + 64 * 1024)
        if not self.is_sqlite:
            self.sql(
                "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';"
                "CREATE TRIGGER no_room BEFORE INSERT OR UPDATE ON contents EXECUTE FUNCTION no_room();"
                "CREATE TRIGGER no_room BEFORE INSERT ON ended_sessions EXECUTE FUNCTION no_room();"
                "CREATE TRIGGER no_room BEFORE INSERT ON access_log EXECUTE FUNCTION no_room()"
            )
        try:
            yield
        finally:
            limit_files(resource.RLIM_INFINITY)
            if not self.is_sqlite:
                self.sql("DROP FUNCTION no_room CASCADE")

    @contextlib.contextmanager
    def refusing_output(self, text):
        """The database rejects any result that holds `text`."""
        if self.is_sqlite:
            has_text = f"instr(NEW.output, CAST('{text}' AS BLOB))"
            self.sql(
                f"CREATE TRIGGER no BEFORE INSERT ON contents WHEN {has_text} BEGIN SELECT RAISE(ABORT, 'no'); END"
            )
        else:
            self.sql(f"ALTER TABLE contents ADD CONSTRAINT no CHECK (position('{text}' IN output) = 0) NOT VALID")
        try:
            yield
        finally:
            self.sql("DROP TRIGGER no" if self.is_sqlite else "ALTER TABLE contents DROP CONSTRAINT no")
