import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import load_ssh_private_key

from ledger import LedgerError, Tampered, sshsig


@pytest.fixture(autouse=True)
def no_agent(monkeypatch):
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)


def make_key(folder, kind="ed25519", passphrase=""):
    path = folder / f"my {kind} kéy"
    size = ["-b", "2048"] if kind == "rsa" else []
    subprocess.run(["ssh-keygen", "-q", "-a", "1", "-t", kind, *size, "-N", passphrase, "-f", path], check=True)
    return path, Path(f"{path}.pub")


def test_our_signature_is_the_one_that_ssh_keygen_makes(tmp_path):
    private, _ = make_key(tmp_path)
    key = load_ssh_private_key(private.read_bytes(), None)
    assert sshsig.sign(key, "review", b"message") == sshsig.sign_with_key_file(private, "review", b"message")


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa", "rsa"])
def test_a_signature_names_its_signer_for_its_own_message_and_namespace_only(tmp_path, kind):
    private, public = make_key(tmp_path, kind)
    signature, key = sshsig.sign_with_key_file(private, "review", b"yes"), sshsig.read_public_key(public)
    assert sshsig.signer(signature, "review", b"yes") == key == " ".join(public.read_text().split()[:2])
    assert sshsig.signer(signature.replace("\n", "\r\n"), "review", b"yes") == key
    assert sshsig.fingerprint(key) in subprocess.check_output(["ssh-keygen", "-lf", public], text=True).split()
    for namespace, message in (("review", b"no"), ("other", b"yes")):
        with pytest.raises(Tampered, match="does not match"):
            sshsig.signer(signature, namespace, message)


@pytest.mark.parametrize("text", ["", "é", "not a signature", "U1NIU0lHAAAAAQAAAAA="])
def test_text_that_is_no_signature_is_refused(text):
    with pytest.raises(Tampered):
        sshsig.signer(text, "review", b"yes")


def test_without_a_terminal_a_key_with_a_passphrase_never_prompts_and_works_through_an_agent(tmp_path, monkeypatch):
    private, public = make_key(tmp_path, passphrase="secret")
    askpass = tmp_path / "askpass"
    askpass.write_text("#!/bin/sh\necho secret\n")
    askpass.chmod(0o755)
    monkeypatch.setenv("SSH_ASKPASS", str(askpass))
    monkeypatch.setenv("SSH_ASKPASS_REQUIRE", "force")
    with pytest.raises(LedgerError, match="Cannot sign") as caught:
        sshsig.sign_with_key_file(private, "review", b"secret\n")
    assert "ssh-add" in caught.value.fix

    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    monkeypatch.setenv("SSH_AUTH_SOCK", "./agent")
    with subprocess.Popen(["ssh-agent", "-D", "-a", "./agent"], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            subprocess.run(["ssh-add", "-q", private], stdin=subprocess.DEVNULL, check=True)
            signature = sshsig.sign_with_key_file(private, "review", b"yes")
        finally:
            agent.terminate()
    assert sshsig.signer(signature, "review", b"yes") == sshsig.read_public_key(public)


def signing(private, first="", **how):
    code = f"{first}\nfrom ledger import sshsig\nprint(sshsig.sign_with_key_file({str(private)!r}, 'review', b'yes'))"
    return subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, **how)


def test_a_hardware_keys_prompt_shows_while_it_waits_for_a_touch(tmp_path, monkeypatch):
    private, public = make_key(tmp_path)
    os.mkfifo(touch := tmp_path / "touch")
    (device := tmp_path / "ssh-keygen").write_text(
        f'#!/bin/sh\necho Confirm user presence >&2\nread _ < {touch}\nexec {shutil.which("ssh-keygen")} "$@"\n'
    )
    device.chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        with signing(private, stderr=subprocess.PIPE) as signer:
            assert signer.stderr.readline() == "Confirm user presence\n"
            touch.write_text("\n")
            signature, rest = signer.communicate()
        patch.setattr(sshsig, "_TIMEOUT_SECONDS", 0.2)
        with pytest.raises(LedgerError, match="no answer"):
            sshsig.sign_with_key_file(private, "review", b"yes")
    assert (sshsig.signer(signature, "review", b"yes"), rest) == (sshsig.read_public_key(public), "")


def test_at_a_terminal_a_key_may_ask_for_its_secret(tmp_path):
    private, public = make_key(tmp_path, passphrase="secret")
    person, terminal = os.openpty()
    attach = "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0)"
    with (
        os.fdopen(person, "r+b", 0) as screen,
        signing(private, attach, stdin=terminal, start_new_session=True) as signer,
    ):
        os.close(terminal)
        assert b"passphrase" in screen.read(1000)
        screen.write(b"secret\n")
        signature, _ = signer.communicate()
    assert sshsig.signer(signature, "review", b"yes") == sshsig.read_public_key(public)


def test_a_public_key_file_may_have_a_bom_and_crlf_but_only_one_public_key(tmp_path):
    private, public = make_key(tmp_path)
    line, saved = public.read_text().strip(), tmp_path / "saved"
    saved.write_bytes(f"\ufeff\r\n{line}\r\n".encode())
    assert sshsig.read_public_key(saved) == sshsig.read_public_key(public)
    saved.write_text(f"{line}\n{make_key(tmp_path, 'ecdsa')[1].read_text()}")
    for path in (saved, private, tmp_path / "absent"):
        with pytest.raises(LedgerError, match="Cannot read an SSH public key"):
            sshsig.read_public_key(path)
