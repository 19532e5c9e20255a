"""What every HTTP request must pass before its body is read: no origin, a live token, and a bearable rate."""

import math
import time
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from lab.server.tokens import Tokens
from lab.server.workspace import ServedWorkspace
from lab.store.paths import LabPaths

WORKSPACE = "lab.workspace"  # Its key in a request's scope.
MAX_REQUESTS_AT_ONCE = 16


@dataclass
class RateLimiter:
    """A bucket that holds a minute's requests, and fills at their rate."""

    per_minute: int
    under_way: int = 0
    _used: float = 0
    _at: float = field(default_factory=time.monotonic)

    def take(self) -> int:
        """0 if the request may go ahead, else the seconds to wait."""
        now = time.monotonic()
        self._used, self._at = max(0, self._used - (now - self._at) * self.per_minute / 60), now
        excess = self._used + 1 - self.per_minute
        if excess > 0 or self.under_way >= MAX_REQUESTS_AT_ONCE:
            return max(1, math.ceil(excess * 60 / self.per_minute))
        self._used += 1
        return 0


class AuthMiddleware:
    def __init__(self, app: ASGIApp, paths: LabPaths) -> None:
        self._app, self._paths = app, paths
        self._per_minute = paths.settings().serve.requests_per_minute
        self._agents: dict[str, tuple[ServedWorkspace, RateLimiter]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        admitted = self._admit(Headers(scope=scope))
        if isinstance(admitted, JSONResponse):
            await admitted(scope, receive, send)
            return
        workspace, limiter = admitted
        limiter.under_way += 1
        try:
            await self._app({**scope, WORKSPACE: workspace}, receive, send)
        finally:
            limiter.under_way -= 1

    def _admit(self, headers: Headers) -> tuple[ServedWorkspace, RateLimiter] | JSONResponse:
        if "origin" in headers:  # Only browsers send one, and this server has no page of its own.
            return _refusal(403, "Requests from web pages are refused. Connect with an MCP client.", {})
        scheme, _, token = headers.get("authorization", "").partition(" ")
        agent = Tokens(self._paths).holder(token.strip()) if scheme.lower() == "bearer" else None
        if agent is None:
            fix = "Send `Authorization: Bearer TOKEN`, with a token that the lab's keeper made with `lab token NAME`."
            return _refusal(401, f"The token is missing, wrong or revoked. {fix}", {"WWW-Authenticate": "Bearer"})
        if agent not in self._agents:
            self._agents[agent] = ServedWorkspace(self._paths, agent), RateLimiter(self._per_minute)
        if seconds := self._agents[agent][1].take():
            limits = f"{self._per_minute} requests a minute and {MAX_REQUESTS_AT_ONCE} at once"
            fix = f"Try again in {seconds} s. To follow a run, give `status` a `wait`."
            return _refusal(429, f"The limit is {limits}. {fix}", {"Retry-After": str(seconds)})
        return self._agents[agent]


def _refusal(status: int, message: str, headers: dict[str, str]) -> JSONResponse:
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": {"code": -32000, "message": message}}, status, headers)
