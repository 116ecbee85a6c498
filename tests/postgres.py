"""Temporary servers on loopback: PostgreSQL, PgBouncer, and a proxy that drops connections."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from tests.helpers import TIMEOUT_SECONDS

PASSWORD = "s3cret/p@ss#word"


def find_bin_directory():
    """Return the directory that contains initdb, or None. Debian does not put it on PATH."""
    if os.name != "posix":
        return None
    candidates = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    return next((Path(candidate).parent for candidate in candidates if candidate), None)


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def build_url(port, trial_name=None, user="owner", database="postgres"):
    return f"postgresql://{user}@127.0.0.1:{port}/{database}" + (f"#{trial_name}" if trial_name else "")


def execute_sql(url, script):
    """Run `script` on a new connection, and return the rows of its first statement, if it has any."""
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(script)
        return cursor.fetchall() if cursor.description else None


class Server:
    """A PostgreSQL cluster. The role `owner` needs no password, and every other role does."""

    def __init__(self, parent=None):
        # PostgreSQL and PgBouncer refuse to run as root.
        self.system_user = "postgres" if os.geteuid() == 0 else None
        self.directory = Path(tempfile.mkdtemp(prefix="tsna-postgres-", dir=parent))
        shutil.chown(self.directory, self.system_user or getpass.getuser())
        self.port = find_free_port()
        self._run_program("initdb", "--username=owner", "--encoding=UTF8", "--no-locale", "--no-sync")
        rules = "host all owner 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        (self.directory / "data/pg_hba.conf").write_text(rules, encoding="utf-8")
        self.start()

    def _run_program(self, program, *arguments):
        command = [find_bin_directory() / program, "-D", self.directory / "data", *arguments]
        subprocess.run(command, check=True, capture_output=True, user=self.system_user, cwd=self.directory)

    def build_url(self, trial_name=None, user="owner", database="postgres"):
        return build_url(self.port, trial_name, user, database)

    def execute_sql(self, script):
        return execute_sql(self.build_url(), script)

    def start(self):
        options = f"-c listen_addresses=127.0.0.1 -c port={self.port} -c unix_socket_directories=''"
        self._run_program("pg_ctl", "start", "--wait", "--log", self.directory / "log", "-o", options)

    def kill(self):
        """Stop every process without a checkpoint, so that the next start runs crash recovery."""
        self._run_program("pg_ctl", "stop", "--wait", "--mode=immediate")

    def remove(self):
        with suppress(subprocess.CalledProcessError):
            self.kill()
        shutil.rmtree(self.directory)


class Pooler:
    """PgBouncer in transaction mode. Its databases are pools of the server's `postgres` database.

    `postgres` gives consecutive transactions different backends, and `single` gives every client the same one.
    """

    def __init__(self, server):
        self.port = find_free_port()
        target = f"host=127.0.0.1 port={server.port} dbname=postgres"
        users_file, config_file = (server.directory / f"pgbouncer-{self.port}.{suffix}" for suffix in ("txt", "ini"))
        users_file.write_text('"owner" ""\n', encoding="utf-8")
        config_lines = [
            "[databases]",
            f"postgres = {target} pool_size=4 min_pool_size=4",
            f"single = {target} pool_size=1",
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = trust",
            f"auth_file = {users_file}",
            "pool_mode = transaction",
            "server_round_robin = 1",
            "server_login_retry = 0.1",
            "query_wait_timeout = 20",
        ]
        config_file.write_text("\n".join(config_lines) + "\n", encoding="utf-8")
        for path in (users_file, config_file):
            path.chmod(0o644)
        self._process = subprocess.Popen(
            [find_pgbouncer(), "--quiet", config_file], user=server.system_user, cwd=server.directory
        )
        self._wait_until_listening()

    def _wait_until_listening(self):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.02)
        self.stop()
        raise RuntimeError(f"pgbouncer did not listen on port {self.port}: exit status {self._process.returncode}")

    def build_url(self, trial_name=None, database="postgres"):
        return build_url(self.port, trial_name, database=database)

    def stop(self):
        self._process.kill()
        self._process.wait()


class FaultyProxy:
    """Forwards connections to a loopback port. When `fault` is set, it drops the next one that sends COMMIT.

    With `drop_request` the server never receives the COMMIT, and with `drop_reply` it does. `go_offline` drops the
    reply and refuses new connections. `fatal_reply` replaces the reply with the error of a terminated backend.
    """

    def __init__(self, target_port):
        self.fault = None
        self._target_port = target_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def build_url(self, trial_name):
        return build_url(self.port, trial_name, database="postgres?sslmode=disable")

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._target_port))
                self._sockets += [client, server]
                arguments = client, server, threading.Event(), threading.Event()
                threading.Thread(target=self._send_requests, args=arguments, daemon=True).start()
                threading.Thread(target=self._send_replies, args=arguments, daemon=True).start()

    def _send_replies(self, client, server, is_dropped, is_committed):
        """Forward replies until `is_dropped` is set. Then set `is_committed` when the server confirms COMMIT."""
        with suppress(OSError):
            while (data := server.recv(1 << 16)) and not is_dropped.is_set():
                client.sendall(data)
            while b"COMMIT\0" not in data and (chunk := server.recv(1 << 16)):
                data += chunk
        is_committed.set()

    def _send_requests(self, client, server, is_dropped, is_committed):
        with suppress(OSError):
            while data := client.recv(1 << 16):
                if self.fault and b"COMMIT\0" in data:
                    is_dropped.set()
                    self._inject_fault(client, server, data, is_committed)
                    return
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)

    def _inject_fault(self, client, server, request, is_committed):
        """Fail the client's side. The server's side stays open, as it does when a network goes down."""
        fault, self.fault = self.fault, None
        if fault != "drop_request":
            sync_message = b"S\0\0\0\4"
            server.sendall(request if request.startswith(b"Q") else request + sync_message)
            is_committed.wait(TIMEOUT_SECONDS)
        if fault == "go_offline":
            self._listener.shutdown(socket.SHUT_RDWR)
        if fault == "fatal_reply":
            fields = b"SFATAL\0VFATAL\0C57P01\0Mterminating connection due to administrator command\0\0"
            client.sendall(b"E" + (len(fields) + 4).to_bytes(4) + fields)
            time.sleep(0.2)
        client.shutdown(socket.SHUT_RDWR)

    def close(self):
        for open_socket in self._sockets:
            with suppress(OSError):
                open_socket.shutdown(socket.SHUT_RDWR)
            open_socket.close()
