"""Every test gets a folder, keys and a default stream of its own."""

import os
import subprocess
from pathlib import Path

import pytest

import actum


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ACTUM_", "OTEL_", "SSH_", "AWS_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("ACTUM_KEYS", str(tmp_path / "keys"))
    monkeypatch.setenv("ACTUM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONPATH", str(Path(actum.__file__).parent.parent))
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    actum.close()


@pytest.fixture
def log():
    return actum.default_log()


@pytest.fixture
def ssh_key(home):
    def make(name, passphrase=""):
        keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-a", "1", "-N", passphrase]
        subprocess.run([*keygen, "-f", home / name], check=True)
        return home / name

    return make
