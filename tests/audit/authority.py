"""A timestamp authority on loopback: `openssl ts` behind a few lines of HTTP."""

import subprocess
import threading
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

_CONFIG = """\
[req]
distinguished_name = name
[name]
[root]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign
[leaf]
extendedKeyUsage = critical, timeStamping
keyUsage = critical, digitalSignature
[tsa]
default_tsa = own
[own]
serial = serial
signer_cert = leaf.pem
signer_key = leaf.key
certs = middle.pem
signer_digest = sha256
default_policy = 1.2.3.4.1
digests = sha256
ess_cert_id_alg = sha256
"""


def openssl(folder, line, stdin=b""):
    return subprocess.run(["openssl", *line.split()], cwd=folder, input=stdin, capture_output=True, check=True).stdout


def make_certificates(folder):
    """Returns the root."""
    folder.mkdir()
    (folder / "own.cnf").write_text(_CONFIG)
    (folder / "serial").write_text("01\n")
    new = "req -x509 -config own.cnf -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 36500"
    openssl(folder, f"{new} -subj /CN=Root -extensions root -keyout root.key -out root.pem")
    for name, subject, kind, issuer in (("middle", "Middle", "root", "root"), ("leaf", "Stamper", "leaf", "middle")):
        made = f"-subj /CN={subject} -extensions {kind} -keyout {name}.key -out {name}.pem"
        openssl(folder, f"{new} {made} -CA {issuer}.pem -CAkey {issuer}.key")
    return folder / "root.pem"


@dataclass
class Authority:
    certificate: Path
    url: str = ""
    canned: bytes | None = None  # An answer to give instead of a true one.
    alter: Callable[[bytes], bytes] = bytes  # What becomes of a true one.
    requests: list = field(default_factory=list)  # The headers and body of each.


@contextmanager
def serving(folder):
    authority = Authority(make_certificates(folder))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            query = self.rfile.read(int(self.headers["Content-Length"]))
            authority.requests.append((self.headers, query))
            self.send_response(200)
            self.end_headers()
            reply = authority.canned or openssl(folder, "ts -reply -config own.cnf -queryfile /dev/stdin", query)
            self.wfile.write(authority.alter(reply))

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        authority.url = f"http://127.0.0.1:{server.server_port}/stamp"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield authority
        finally:
            server.shutdown()
