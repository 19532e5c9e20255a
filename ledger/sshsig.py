"""SSH signatures (OpenSSH's PROTOCOL.sshsig): Ed25519 in process, every other key type through ssh-keygen."""

import base64
import hashlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from ledger.errors import LedgerError, Tampered, Unavailable, on_disk

OWN_KEY = re.compile("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI[A-Za-z0-9+/]{43}")

_BEGIN, _END = "-----BEGIN SSH SIGNATURE-----", "-----END SSH SIGNATURE-----"
_PREAMBLE = b"SSHSIG\0\0\0\1"
_ED25519 = b"ssh-ed25519"
_LINE = 70
_TIMEOUT_SECONDS = 60  # long enough to touch a hardware key
_MAX_KEY_BYTES = 1 << 16
_SIGN_AGAIN = "Use the text exactly as it was signed, or sign it again."


def public_key(key: Ed25519PrivateKey) -> str:
    return _key_text(_key_blob(key.public_key()))


def sign(key: Ed25519PrivateKey, namespace: str, message: bytes) -> str:
    """The same text, byte for byte, as `ssh-keygen -Y sign` gives."""
    return _armor(_key_blob(key.public_key()), namespace, key.sign(_signed_bytes(namespace, message)))


def own_signer(signature: str, namespace: str, message: bytes) -> str | None:
    """The public key that made `signature` as `sign` does, or None. No other encoding of the signature passes."""
    try:
        blob = _dearmor(signature)
        key_blob, raw = _first_string(blob.removeprefix(_PREAMBLE)), blob[-64:]
        key = Ed25519PublicKey.from_public_bytes(key_blob[-32:])
        key.verify(raw, _signed_bytes(namespace, message))
    except (ValueError, InvalidSignature):
        return None
    return _key_text(key_blob) if signature == _armor(_key_blob(key), namespace, raw) else None


def signer(signature: str, namespace: str, message: bytes) -> str:
    """The public key, of any type, that signed `message`. Whether to trust that key is the caller's question."""
    if key := own_signer(signature, namespace, message):
        return key
    try:
        blob = _dearmor(signature)
        key = _key_text(_first_string(blob.removeprefix(_PREAMBLE)))
    except ValueError as error:
        raise Tampered("The signature is not an SSH signature.", _SIGN_AGAIN) from error
    with on_disk("check a signature"), tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "signature")
        path.write_text(_wrap(blob))
        done = _ssh_keygen(["-Y", "check-novalidate", "-n", namespace, "-s", str(path)], message)
    if done.returncode:
        raise Tampered(f"The signature by {fingerprint(key)} does not match what it signs.", _SIGN_AGAIN)
    return key


def sign_with_key_file(key_path: str | os.PathLike[str], namespace: str, message: bytes) -> str:
    """Signs with a private key file, or with ssh-agent if it holds the key that the file names.

    What ssh-keygen says, such as to touch a hardware key, is shown as it comes. It may ask for a passphrase or a PIN
    only if stdin is a terminal.
    """
    attended, said = os.isatty(0), ""
    with on_disk("sign"), tempfile.TemporaryDirectory() as folder:
        # Not on stdin, where ssh-keygen would take the message for a passphrase.
        path = Path(folder, "message")
        path.write_bytes(message)
        key = Path(key_path).expanduser()
        with (
            _needing_ssh_keygen(),
            subprocess.Popen(
                ["ssh-keygen", "-q", "-Y", "sign", "-n", namespace, "-f", key, path],
                stdin=None if attended else subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                errors="replace",
                start_new_session=not attended,
                env={**os.environ, "SSH_ASKPASS_REQUIRE": "never"},
            ) as signing,
        ):
            assert signing.stderr
            (limit := threading.Timer(_TIMEOUT_SECONDS, signing.terminate)).start()
            try:
                for line in signing.stderr:
                    print(line.rstrip(), file=sys.stderr, flush=True)
                    said += line
            finally:
                limit.cancel()
        if signing.returncode:
            late = f"no answer in {_TIMEOUT_SECONDS} seconds. " * (signing.returncode == -signal.SIGTERM)
            raise LedgerError(
                f"Cannot sign with {key_path}: {late}{' '.join(said.split())}",
                "Name an SSH private key that only you can read, and touch it if it is a hardware key. If it has a "
                "passphrase or a PIN, sign in a terminal, or load it with ssh-add first.",
            )
        return path.with_suffix(".sig").read_text()


def read_public_key(path: str | os.PathLike[str]) -> str:
    """The "type base64" of a .pub file, without its comment."""
    try:
        with Path(path).expanduser().open("rb") as file:
            words = file.read(_MAX_KEY_BYTES).decode("utf-8-sig").split()
        key = " ".join(words[:2])
        if len(words) < 2 or _ssh_keygen(["-l", "-f", "-"], key.encode()).returncode:
            raise ValueError("it does not start with a key type and a key")
        key = _key_text(base64.b64decode(words[1]))
        if len({word for word in words if word.startswith("AAAA")}) > 1:
            raise ValueError("it holds more than one key")
    except (OSError, ValueError) as error:
        raise LedgerError(
            f"Cannot read an SSH public key from {path}: {error}.",
            "Name the .pub file of one key, such as ~/.ssh/id_ed25519.pub.",
        ) from error
    return key


def fingerprint(public_key: str) -> str:
    """As `ssh-keygen -l` prints it."""
    try:
        digest = hashlib.sha256(base64.b64decode(public_key.split()[1], validate=True)).digest()
    except (IndexError, ValueError) as error:
        raise LedgerError("That text is not an SSH public key.", "Give the line from a .pub file.") from error
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


def _ssh_keygen(arguments: list[str], stdin: bytes) -> subprocess.CompletedProcess[bytes]:
    with _needing_ssh_keygen():
        return subprocess.run(["ssh-keygen", *arguments], input=stdin, capture_output=True, timeout=_TIMEOUT_SECONDS)


@contextmanager
def _needing_ssh_keygen() -> Iterator[None]:
    try:
        yield
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(f"Cannot run ssh-keygen: {error}", "Install OpenSSH 8.4 or later.") from error


def _strings(*parts: bytes) -> bytes:
    return b"".join([len(part).to_bytes(4) + part for part in parts])


def _first_string(data: bytes) -> bytes:
    end = 4 + int.from_bytes(data[:4])
    if end > len(data):
        raise ValueError("it is cut short")
    return data[4:end]


def _key_blob(key: Ed25519PublicKey) -> bytes:
    return _strings(_ED25519, key.public_bytes_raw())


def _key_text(blob: bytes) -> str:
    return f"{_first_string(blob).decode('ascii')} {base64.b64encode(blob).decode()}"


def _signed_bytes(namespace: str, message: bytes) -> bytes:
    return b"SSHSIG" + _strings(namespace.encode(), b"", b"sha512", hashlib.sha512(message).digest())


def _armor(key_blob: bytes, namespace: str, raw: bytes) -> str:
    return _wrap(_PREAMBLE + _strings(key_blob, namespace.encode(), b"", b"sha512", _strings(_ED25519, raw)))


def _wrap(blob: bytes) -> str:
    text = base64.b64encode(blob).decode()
    return "\n".join([_BEGIN, *(text[start : start + _LINE] for start in range(0, len(text), _LINE)), _END, ""])


def _dearmor(signature: str) -> bytes:
    return base64.b64decode(signature.strip().removeprefix(_BEGIN).removesuffix(_END))
