"""An HTTP server on 127.0.0.1 for the files of one folder, which misbehaves on request."""

import re
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit


@dataclass
class Answer:
    status: int
    headers: dict
    body: bytes = b""
    hangs_up: bool = False  # After the body; or, with a status of 0, without a word.


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server = self.server
        server.requests.append(self)
        time.sleep(server.delay)
        answer = server.behave(self)
        self.close_connection = answer.hangs_up
        if not answer.status:
            return
        self.send_response(answer.status)
        for name, value in ({"Content-Length": len(answer.body)} | answer.headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            server.sizes.append(len(answer.body))
            self.wfile.write(answer.body)

    do_HEAD = do_GET

    @property
    def span(self):
        match = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        return match and (int(match[1]), int(match[2]) + 1)

    def answer(self, span):
        """The right answer to a request for this start and end, or for all of the file."""
        path = self.server.folder / unquote(urlsplit(self.path).path).lstrip("/")
        if not path.is_file():
            return Answer(404, {}, b"<html>Not found</html>")
        status = path.stat()
        size, headers = status.st_size, {"ETag": f'"{status.st_mtime_ns}"', "Accept-Ranges": "bytes"}
        if self.command == "HEAD":
            return Answer(200, headers | {"Content-Length": size})
        start, end = span or (0, size)
        if span and start >= size:
            return Answer(416, {"Content-Range": f"bytes */{size}"})
        with path.open("rb") as file:
            file.seek(start)
            body = file.read(min(end, size) - start)
        if span:
            headers["Content-Range"] = f"bytes {start}-{start + len(body) - 1}/{size}"
        return Answer(206 if span else 200, headers, body)

    def log_message(self, *_):
        pass


def well(request):
    return request.answer(request.span)


class Server(ThreadingHTTPServer):
    """`behave` turns a request into an Answer, after `delay` seconds. `sizes` lists the bodies that were sent."""

    request_queue_size = 128

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.behave, self.delay = Path(folder), well, 0
        self.forget()

    def forget(self):
        self.requests, self.sizes = [], []

    def url(self, path):
        return f"http://127.0.0.1:{self.server_port}/{Path(path).name}"

    def handle_error(self, request, client_address):
        """A client may hang up at any time."""


@contextmanager
def serving(folder):
    with Server(folder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
