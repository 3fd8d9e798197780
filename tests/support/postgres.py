"""A PostgreSQL of the tests' own, in a temporary folder."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks.rig.processes import Launch, free_port, running


def find_programs():
    found = [
        *Path("/usr/lib/postgresql").glob("*/bin/initdb"),
        *filter(None, [shutil.which("initdb")]),
    ]
    return Path(found[0]).parent if found else None


class Postgres:
    def __init__(self, programs):
        self._programs, self.port = programs, free_port()
        self._folder = Path(tempfile.mkdtemp())
        # It refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--no-sync", "-A", "trust", "-U", "hopdiff", "-E", "UTF8")

    def url(self, database="postgres"):
        return f"postgresql://hopdiff:planted-password@127.0.0.1:{self.port}/{database}"

    def start(self, fsync=False):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._folder} -c fsync={fsync}"
        self._run("pg_ctl", "start", "-w", "-o", options, "-l", self._folder / "log")

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-m", "fast")

    def remove(self):
        shutil.rmtree(self._folder)

    @contextmanager
    def behind_pgbouncer(self, program, database):
        """The URL of a pool that lends out another session for each transaction."""
        port, settings = free_port(), self._folder / "pgbouncer.ini"
        settings.write_text(
            f"[databases]\n{database} = host=127.0.0.1 port={self.port} user=hopdiff\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\nserver_round_robin = 1\n"
            "server_reset_query_always = 1\n"
        )
        as_user = ["--user", self._user] if self._user else []
        with running(Launch([program, *as_user, settings]), port, self._folder / "pgbouncer.log"):
            yield self.url(database).replace(str(self.port), str(port))

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, capture_output=True)
