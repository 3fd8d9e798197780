"""Both ends of HTTP as plain bytes, so that no library can mend or hide what a proxy did."""

import http.client
import json
import os
import socketserver
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

from .commands import HOPDIFF


def wait_for(condition, seconds=120):
    """What `condition` gives, once that is true. The limit only stops a test that has failed."""
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "the condition never came true"
        time.sleep(0.005)
    return result


def head(*lines, status=b"HTTP/1.1 200 OK"):
    return b"\r\n".join([status, *lines, b"", b""])


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def chunked(body, content_type=b"text/event-stream", *lines):
    start = head(b"Content-Type: " + content_type, b"Transfer-Encoding: chunked", *lines)
    return start + (chunk(body) if body else b"") + chunk(b"")


def with_length(body, content_type=b"text/event-stream", *lines):
    return head(b"Content-Type: " + content_type, b"Content-Length: %d" % len(body), *lines) + body


def until_close(body, status):
    return head(b"Content-Type: text/event-stream", b"Connection: close", status=status) + body


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        lines = list(iter(lambda: self.rfile.readline().rstrip(b"\r\n"), b""))
        if not lines:
            return
        pairs = (line.partition(b":") for line in lines[1:])
        headers = {name.lower(): value.strip() for name, _, value in pairs}
        body = self.rfile.read(int(headers.get(b"content-length", 0)))
        while b"transfer-encoding" in headers and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:-2]
        if b"transfer-encoding" in headers:
            self.rfile.readline()
        self.server.received.append(SimpleNamespace(headers=headers, body=body))
        with suppress(OSError):
            for step in self.server.script:
                if callable(step):
                    step(self.connection)
                else:
                    # It serves one request a connection, and says so, or a proxy would reuse it.
                    says_so = b"Connection:" in step or not step.startswith(b"HTTP/1.1")
                    closing = step.replace(b"\r\n", b"\r\nConnection: close\r\n", 1)
                    self.wfile.write(step if says_so else closing)


class RawUpstream(socketserver.ThreadingTCPServer):
    """It plays `script` to each request: bytes to write, or functions to call with the socket."""

    daemon_threads = True

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.port, self.script, self.received = self.server_address[1], [], []
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class ProxyProcess:
    def __init__(self, process):
        self.process, self.log = process, []
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    def _read(self):
        for line in self.process.stderr:
            self.log.append(json.loads(line) if line.startswith(b"{") else {"event": line})

    def events(self, name, **fields):
        return [e for e in list(self.log) if e["event"] == name and fields.items() <= e.items()]

    def ended(self, reply):
        """The `exchange` event of a reply, with the message of its `stream.cut` under "cut"."""
        exchange = reply.headers["X-Hopdiff-Exchange"]
        (event,) = wait_for(lambda: self.events("exchange", exchange=exchange))
        cuts = self.events("stream.cut", exchange=exchange)
        return event | {"cut": cuts[0]["message"] if cuts else None}

    def stop(self):
        self.process.terminate()
        self.process.wait(120)
        self.reader.join()


@contextmanager
def proxy_process(command, config, **variables):
    home = str(config.parent)
    environment = {"PATH": os.environ["PATH"], "HOME": home, "XDG_DATA_HOME": home, **variables}
    arguments = [HOPDIFF, command, "--config", config, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, env=environment) as process:
        running = ProxyProcess(process)
        try:
            ready = "trust" if command == "intercept" else "route"
            wait_for(lambda: running.events(ready) or process.poll() is not None)
            assert running.events(ready), running.log
            running.url = running.events("listening")[0]["url"]
            running.port = int(running.url.rpartition(":")[2])
            yield running
        finally:
            running.stop()


def read_to_the_end(reply):
    """The bytes that came, and whether they ended as a whole reply does."""
    body = b""
    try:
        while data := reply.read1():
            body += data
    except (http.client.IncompleteRead, OSError):
        return body, False
    return body, not reply.length
