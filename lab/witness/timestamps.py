"""RFC 3161 timestamps of an entry's file."""

import base64
import http.client
import urllib.request
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import unquote, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding
from rfc3161_client import HashAlgorithm, TimestampRequestBuilder, VerificationError, VerifierBuilder

from lab.schema.errors import BadInput, EnvironmentFailed
from lab.witness.addresses import public_address
from lab.witness.replies import read_reply
from ledger import Tampered

CLOCK_SLACK = timedelta(minutes=10)
TIMEOUT_SECONDS = 30
_MAX_BYTES = 1 << 20


def read_certificates(path: Path) -> bytes:
    """As PEM, without anything else that the file holds, such as a key."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES)
        found = x509.load_pem_x509_certificates(data) if b"-----" in data else [x509.load_der_x509_certificate(data)]
    except (OSError, ValueError) as error:
        raise BadInput(
            f"Cannot read a certificate from {path}: {error}.", "Name the authority's root certificate, as PEM or DER."
        ) from None
    return b"".join(certificate.public_bytes(Encoding.PEM) for certificate in found)


def ask(address: str, data: bytes) -> bytes:
    """The authority is sent the SHA-256 of `data`, and nothing else."""
    query = TimestampRequestBuilder().data(data).hash_algorithm(HashAlgorithm.SHA256).build().as_bytes()
    try:
        with urllib.request.urlopen(_request(address, query), timeout=TIMEOUT_SECONDS) as response:
            return bytes(response.read(_MAX_BYTES))
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise EnvironmentFailed(
            f"The timestamp authority {public_address(address)} did not answer: {error}.",
            "Try again, or change `timestamp` under [witness] in lab.toml.",
        ) from None


def check(proof: bytes, entry_hash: str, certificates: bytes) -> tuple[datetime, str]:
    """When the entry is proved to have existed, and by whom."""
    try:
        response = read_reply(proof, entry_hash)
        roots = x509.load_pem_x509_certificates(certificates)
        VerifierBuilder(roots=roots).build().verify(response, bytes.fromhex(entry_hash))
        carried = [x509.load_der_x509_certificate(one) for one in response.signed_data.certificates]
        signer = response.signed_data.signer_infos.pop()
    except (ValueError, VerificationError) as error:
        raise Tampered(f"its timestamp does not verify ({' '.join(str(error).split())[:300]}).") from error
    subject = next(one.subject for one in carried if one.serial_number == signer.serial_number)
    return response.tst_info.gen_time, subject.rfc4514_string()


def _request(address: str, query: bytes) -> urllib.request.Request:
    parts = urlsplit(address)
    bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    request = urllib.request.Request(bare, query, {"Content-Type": "application/timestamp-query"})
    if parts.username:
        login = base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {login}")
    return request
