"""A holdout's rows and unopened results, encrypted under the lab's key. No view reads this.

A backup of the lab's folder holds them, and they open only with the key that was the lab's when they were sealed.
What is read back is checked against the ledger's commitments, so the cipher need not authenticate it.
"""

import hashlib
import hmac
import io
import json
import secrets
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from lab.schema import events
from lab.schema.errors import VerificationFailed
from lab.schema.value import digest
from lab.store.paths import LabPaths
from ledger import Blobs, Ledger, canonical
from ledger.blobs import CHUNK_BYTES
from ledger.files import draft, publish

NAMESPACE = "prereg-lab-holdout"
_IV_BYTES = 16


class Vault:
    def __init__(self, paths: LabPaths, ledger: Ledger, name: str, key: str, nonce: str) -> None:
        self.folder = paths.holdouts / f"{name}-{hashlib.sha256(nonce.encode()).hexdigest()[:12]}"
        self._ledger, self._name, self._key, self._nonce = ledger, name, key, nonce

    @classmethod
    def of(cls, paths: LabPaths, ledger: Ledger, seal: events.HoldoutSealed) -> "Vault":
        return cls(paths, ledger, seal.holdout, seal.key, seal.nonce)

    def put_part(self, number: int, file: Path) -> str:
        """Gives its commitment."""
        with file.open("rb") as source:
            self._put(f"part {number}", source)
        return self._described(number, file).commitment

    def part(self, number: int, commitment: str, target: Path) -> events.RevealedPart:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            self._get(f"part {number}", file)
        if (found := self._described(number, target)).commitment != commitment:
            raise self._damaged(f"part {number}")
        return found

    def put_row_hashes(self, hashes: bytes) -> None:
        self._put("row hashes", io.BytesIO(hashes))

    def row_hashes(self) -> bytes:
        self._get("row hashes", data := io.BytesIO())
        return data.getvalue()

    def put_result(self, result: events.SealedResult, files: list[Path]) -> str:
        """`files` are named by their hashes. Gives its commitment."""
        for file in files:
            with file.open("rb") as source:
                self._put(f"file {file.name}", source)
        stored = result.as_json()
        self._put(f"result {digest(stored)}", io.BytesIO(canonical(stored)))
        return digest(stored)

    def result(self, commitment: str) -> events.Stored:
        self._get(f"result {commitment}", data := io.BytesIO())
        if hashlib.sha256(data.getvalue()).hexdigest() != commitment:
            raise self._damaged(f"result {commitment}")
        return dict(json.loads(data.getvalue()))

    def copy_file(self, sha256: str, blobs: Blobs, scratch: Path) -> None:
        """One of a result's."""
        with (plain := scratch / sha256).open("wb") as file:
            self._get(f"file {sha256}", file)
        with plain.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != sha256:
                raise self._damaged(f"file {sha256}")
        blobs.put_file(plain)
        plain.unlink()

    @cached_property
    def _secret(self) -> bytes:
        # An Ed25519 signature is the same each time, and only the key's holder can make it.
        return hashlib.sha256(self._ledger.sign(NAMESPACE, self._nonce.encode(), self._key).encode()).digest()

    def _derived(self, purpose: str) -> bytes:
        return hmac.digest(self._secret, purpose.encode(), "sha256")

    def _described(self, number: int, path: Path) -> events.RevealedPart:
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        return events.RevealedPart(salt=self._derived(f"salt {number}").hex(), sha256=sha256)

    def _path(self, what: str) -> Path:
        return self.folder / self._derived(f"name {what}").hex()[:32]

    def _put(self, what: str, source: BinaryIO) -> None:
        with draft(self.folder, 0o600) as file:
            file.write(iv := secrets.token_bytes(_IV_BYTES))
            self._apply_cipher(iv, source, file)
            publish(file, self._path(what))

    def _get(self, what: str, target: BinaryIO) -> None:
        if not (path := self._path(what)).is_file() or path.stat().st_size < _IV_BYTES:
            raise self._damaged(what)
        with path.open("rb") as file:
            self._apply_cipher(file.read(_IV_BYTES), file, target)

    def _apply_cipher(self, iv: bytes, source: BinaryIO, target: BinaryIO) -> None:
        """In counter mode, decrypting is the same as encrypting."""
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

        cipher = Cipher(algorithms.AES(self._derived("cipher")), modes.CTR(iv)).encryptor()
        while chunk := source.read(CHUNK_BYTES):
            target.write(cipher.update(chunk))

    def _damaged(self, what: str) -> VerificationFailed:
        message = f"A sealed file of the holdout {self._name} is missing or altered: {self._path(what)}."
        return VerificationFailed(message, "Restore the lab's folder `holdouts` from a backup.")
