"""Read recorded exchanges, and serve them again on loopback."""

import base64
import json
import lzma
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.client import HTTPConnection, IncompleteRead
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, NamedTuple

CHAT = "/v1/chat/completions"

Case = dict[str, Any]
Message = dict[str, Any]
Conversation = list[Message]


class Call(NamedTuple):
    name: str
    path: str
    request: bytes
    reply: bytes
    method: str = "POST"
    status: int = 200
    request_type: str = "application/json"
    reply_type: str = "application/json"
    host: str = ""


def cases_in(path: Path) -> Iterator[Case]:
    content = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
    return map(json.loads, filter(None, content.splitlines()))


def read_conversations(folder: Path) -> list[Conversation]:
    """Each line of a `.jsonl` or `.jsonl.xz` file has Chat messages under "messages"."""
    paths = sorted([*folder.glob("*.jsonl"), *folder.glob("*.jsonl.xz")])
    return [case["messages"] for path in paths for case in cases_in(path)]


def turns(conversation: Conversation) -> Iterator[tuple[bytes, bytes]]:
    """Yield each request with its reply."""
    spelled = [json.dumps(message) for message in conversation]
    for at, message in enumerate(conversation):
        if message["role"] == "assistant":
            choice = f'{{"index":0,"message":{spelled[at]},"finish_reason":"stop"}}'
            yield (
                f'{{"model":"gpt-4o","messages":[{",".join(spelled[:at])}]}}'.encode(),
                f'{{"id":"r{at}","object":"chat.completion","choices":[{choice}]}}'.encode(),
            )


def recorded_call(case: Case) -> Call:
    def body(side: str) -> bytes:
        encoded = case.get(f"{side}_b64")
        return base64.b64decode(encoded) if encoded else (case.get(side) or "").encode()

    bodies = body("request"), body("response")
    types = case["request_type"] or "", case["response_type"] or ""
    head = case["method"], case["status"]
    return Call(case["id"], case["path"], *bodies, *head, *types, case["host"])


@contextmanager
def serving(answer: Callable[[bytes, Mapping[str, str]], Call]) -> Iterator[str]:
    """Give each request the reply of the call that `answer` returns for its body and headers."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def respond(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            call = answer(body, dict(self.headers))
            self.send_response_only(call.status)
            self.send_header("Content-Type", call.reply_type)
            self.send_header("Content-Length", str(len(call.reply)))
            self.end_headers()
            self.wfile.write(call.reply)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Delivery(NamedTuple):
    exchange: str
    status: int

    body: bytes | None
    """None if the reply was broken off."""


def send(url: str, call: Call, **headers: str) -> Delivery:
    connection = HTTPConnection(url.removeprefix("http://"))
    headers["Content-Type"] = call.request_type
    connection.request(call.method, call.path, call.request, headers)
    reply = connection.getresponse()
    try:
        body = reply.read()
    except IncompleteRead:
        body = None
    connection.close()
    return Delivery(reply.headers.get("X-Hopdiff-Exchange", ""), reply.status, body)
