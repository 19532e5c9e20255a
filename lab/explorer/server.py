"""Serves the explorer on loopback, to its own page alone."""

import json
import re
import sys
from concurrent.futures import CancelledError, ThreadPoolExecutor
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Literal

from pydantic import ValidationError

from lab.explorer.explorer import MAX_CHARACTERS, Explorer
from lab.explorer.pages import served_page
from lab.explorer.views import Ruler
from lab.schema.errors import BadInput, EnvironmentFailed, LabError
from lab.schema.value import Value

LOOPBACK = "127.0.0.1"
# Any port, since SSH may forward another. A name that only resolves to loopback is some other site's.
OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?")
MAX_BODY_BYTES = 16 * MAX_CHARACTERS


class Question(Value):
    text: str
    view: Literal["prompt"] | Ruler


class Server(ThreadingHTTPServer):
    def __init__(self, explorer: Explorer, prompt: str | None = None, port: int = 0) -> None:
        self.explorer, self.page = explorer, served_page(explorer, prompt).encode()
        self._reader = ThreadPoolExecutor(1)  # A ruler rewires the model while it reads.
        try:
            super().__init__((LOOPBACK, port), Handler)
        except OSError as error:
            raise EnvironmentFailed(f"Port {port} cannot be used: {error.strerror}.", "Leave `--port` out.") from error
        self._reader.submit(explorer.prompt, explorer.examples[0])  # Loads the model while the browser starts.

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.server_port}/"

    def answer(self, question: Question) -> Value:
        if question.view == "prompt":
            return self._reader.submit(self.explorer.prompt, question.text).result()
        return self._reader.submit(self.explorer.read, question.text, question.view).result()

    def server_close(self) -> None:
        super().server_close()
        self._reader.shutdown(cancel_futures=True)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError | CancelledError):  # The tab, or we, closed first.
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def do_GET(self) -> None:
        if self._is_allowed("/"):
            self._send(HTTPStatus.OK, self.server.page, "text/html")

    def do_POST(self) -> None:
        if not self._is_allowed("/read"):
            return
        try:
            answer = self.server.answer(self._question())
        except LabError as error:
            self._refuse(
                HTTPStatus.BAD_REQUEST if isinstance(error, BadInput) else HTTPStatus.INTERNAL_SERVER_ERROR, error
            )
        else:
            self._send(HTTPStatus.OK, answer.model_dump_json().encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not worth a line in the terminal."""

    def _is_allowed(self, path: str) -> bool:
        host = self.headers.get("Host", "")
        if not OWN_HOST.fullmatch(host) or self.headers.get("Origin") not in (None, f"http://{host}"):
            status, message = HTTPStatus.FORBIDDEN, "The explorer answers only its own page."
        elif self.path.partition("?")[0] != path:
            status, message = HTTPStatus.NOT_FOUND, "There is nothing at this address."
        else:
            return True
        self._refuse(status, BadInput(message, f"Open {self.server.url}"))
        return False

    def _question(self) -> Question:
        length = self.headers.get("Content-Length", "")
        if not re.fullmatch("[0-9]{1,9}", length) or int(length) > MAX_BODY_BYTES:
            raise BadInput("The request is too long, or has no length.", f"Keep to {MAX_CHARACTERS:,} characters.")
        try:
            return Question.model_validate_json(self.rfile.read(int(length)))
        except ValidationError as error:
            raise BadInput("The request is not a question.", 'Send {"text": TEXT, "view": RULER}.') from error

    def _refuse(self, status: HTTPStatus, error: LabError) -> None:
        self._send(status, json.dumps({"error": error.as_json()}).encode())

    def _send(self, status: HTTPStatus, body: bytes, kind: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("X-Frame-Options", "DENY")
        self.end_headers()
        self.wfile.write(body)
