"""A folder in which the `actum` on PATH runs, from a clean environment."""

import contextlib
import json
import os
import re
import subprocess
import time
from pathlib import Path

TESTS = Path(__file__).parent


def until(found):
    """Waits for something that another process does, and returns it."""
    for _ in range(1200):
        if result := found():
            return result
        time.sleep(0.05)
    raise AssertionError("it never happened")


def example(heading, language):
    """The first block in `language` under a heading of the manual's page."""
    page = (TESTS.parents[1] / "docs/mcp-and-hooks.md").read_text()
    return re.search(f"```{language}\n(.*?)```", page.split(f"# {heading}\n")[1], re.S)[1]


def answers(decision):
    return [(it["answer"], it["signed"]) for it in decision["approvals"]]


class Workplace:
    def __init__(self, folder):
        self.folder = folder
        (folder / "home").mkdir()
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder / "home"),
            "ACTUM_KEYS": str(folder / "keys"),
            "ACTUM_CACHE": str(folder / "cache"),
        }

    def run(self, *command, stdin=b"", **env):
        env = {**self.env, **env}
        return subprocess.run(command, input=stdin, env=env, cwd=self.folder, capture_output=True)

    def actum(self, *args):
        done = self.run("actum", *args)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.decode()

    @contextlib.contextmanager
    def process(self, *command, **env):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, env={**self.env, **env}, cwd=self.folder, **pipes) as child:
            try:
                yield child
            finally:
                child.terminate()

    def decisions(self):
        self.actum("verify")
        return [json.loads(line) for line in self.actum("query", "--json").splitlines()]

    def statuses(self):
        return [decision["status"] for decision in self.decisions()]

    def entries(self, *kinds):
        """The clear part of the entries of these kinds, even while they are being written."""
        segments = sorted(self.folder.glob("actum-log/*.jsonl"))
        lines = [line for path in segments for line in path.read_bytes().split(b"\n")[:-1]]
        entries = (json.loads(line) for line in lines if line.startswith(b"{"))
        return [entry for entry in entries if entry.get("kind") in kinds]

    def rules(self, text):
        (self.folder / "actum.toml").write_text(text)

    def add_approver(self):
        self.actum("init")
        self.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "approver").check_returncode()
        self.actum("approvers", "add", "alice", "approver.pub")

    def answer(self, verb, message):
        """Approves or denies the request that `message` tells the model of."""
        request = re.search(r"actum approve (\S+) --key", message)[1]
        self.actum(verb, request, "--key", "approver")

    @contextlib.contextmanager
    def served(self):
        """Serves the stream, and gives the settings of a writer with only a token."""
        self.actum("init")
        token = self.actum("token", "create", "--role", "writer", "--agent", "remote").strip()
        with self.process("actum", "serve", "--json", "--listen", "127.0.0.1:0") as server:
            url = json.loads(server.stdout.readline())["url"] + "/default"
            yield {"ACTUM_STREAM": url, "ACTUM_TOKEN": token, "ACTUM_KEYS": self.folder / "none"}

    @contextlib.contextmanager
    def outage(self):
        """Takes the keys away, so that a process that starts now cannot write."""
        (self.folder / "keys").rename(self.folder / "away")
        (self.folder / "keys").touch()
        yield
        (self.folder / "keys").unlink()
        (self.folder / "away").rename(self.folder / "keys")
