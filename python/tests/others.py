"""Other products' fixtures and real packages, and the examples in a page of the manual."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import command

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "crates/actum-interop/tests/fixtures"
OCC_KEY = "0EqyMnQrtKs6E2i9RhXk5tAiSrcaAWuvhSCjMsl3hzc"
PEERS = os.environ.get("ACTUM_PEERS_PYTHON")

needs_peers = pytest.mark.skipif(not PEERS, reason="ACTUM_PEERS_PYTHON is not set")


def peer(*args):
    script = FIXTURES.parent / "peers/peers.py"
    done = subprocess.run(
        [PEERS, script, *args], env={"HOME": os.getcwd()}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def verdict(*args, status):
    return json.loads(command("verify", "--json", *args, status=status).stdout)


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert found
    return "\n".join(found)


def shell(script):
    define = f'actum() {{ "{sys.executable}" -m actum "$@"; }}\n'
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", define + script], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
