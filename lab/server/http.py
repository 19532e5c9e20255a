"""Serves the tools over streamable HTTP."""

import ipaddress
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings

from lab.schema.errors import BadInput, EnvironmentFailed
from lab.server.auth import WORKSPACE, AuthMiddleware
from lab.server.service import service
from lab.store.paths import LabPaths

MAX_REQUEST_BYTES = 4 << 20


def serve_http(
    paths: LabPaths, host: str, port: int, certificate: Path | None, announce: Callable[[str], None]
) -> None:
    """Calls `announce` with the URL once it is listening, and serves until a signal comes."""
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        raise BadInput(f"`{host}` is not an IP address.", "Give one of this machine's, such as 127.0.0.1.") from None
    if not address.is_loopback and certificate is None:
        fix = "Give `--certificate FILE`, or keep to 127.0.0.1 and reach it through an SSH tunnel."
        raise BadInput(f"On {host} tokens would cross the network unencrypted.", fix)
    name = f"[{address}]" if address.version == 6 else str(address)
    # `AuthMiddleware` refuses every origin. Names are checked on loopback, where a web page could rebind one.
    security = TransportSecuritySettings(
        allowed_hosts=[f"{name}:*", "localhost:*"], validate_host=address.is_loopback, validate_origin=False
    )
    app = service(lambda context: context.request.scope[WORKSPACE]).streamable_http_app(  # type: ignore[union-attr]
        # Without sessions every request shows its token, so a revocation takes effect at once.
        stateless_http=True,
        json_response=True,
        max_request_body_size=MAX_REQUEST_BYTES,
        transport_security=security,
    )
    config = uvicorn.Config(
        AuthMiddleware(app, paths),
        ssl_certfile=certificate,
        ws="none",
        log_level="warning",
        timeout_graceful_shutdown=5,
    )
    try:
        config.load()
    except (ssl.SSLError, OSError) as error:
        fix = "Give one PEM file that holds the private key and the certificate."
        raise BadInput(f"Cannot use {certificate}: {error}.", fix) from None
    with _listen(str(address), port) as listener, suppress(KeyboardInterrupt):
        announce(f"http{'s' * bool(certificate)}://{name}:{listener.getsockname()[1]}/mcp")
        uvicorn.Server(config).run([listener])


def _listen(address: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    except OSError as error:
        raise EnvironmentFailed(f"Cannot listen: {error}.", "Choose another `--port` or `--host`.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each answer's body waits 40 ms behind its head.
    return listener
