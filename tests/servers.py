"""Servers on loopback for the tests to talk to."""

import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        return held.getsockname()[1]


@contextmanager
def serving(answer):
    """`answer(path, headers, body)` gives a status, bytes or JSON, and more headers. Yields the address."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, value, *headers = answer(
                self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0))
            )
            body = value if isinstance(value, bytes) else json.dumps(value).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("retry-after-ms", "1")
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_POST = do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def completion(text, finish="stop"):
    return 200, {
        "choices": [{"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": text}}]
    }


@contextmanager
def chatting(reply):
    """A chat endpoint that answers with `reply(messages)`."""

    def answer(_, __, body):
        return completion(reply(json.loads(body)["messages"])) if body else (404, {})

    with serving(answer) as address:
        yield f"{address}/v1"
