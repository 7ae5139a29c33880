"""A real `actum serve` on loopback, and plain clients for it."""

import http.client
import json
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

RULES = """
[actions.refund]
target = "stripe:{charge}"
subject = "{customer}"
require = ["args.amount <= 5000"]
approval = { when = "args.amount > 100", by = ["alice"] }
"""
ROLES = ["writer", "reader", "auditor", "approver", "admin"]
SECRETS = ["ch_secret", "carol", "private note"]


def refund(amount=42, **more):
    args = {"amount": amount, "charge": "ch_secret", "customer": "carol", "why": "private note"}
    return {"kind": "intent", "action": "refund", "args": args, **more}


def environment(folder, **more):
    """Nothing is inherited but the way to find programs."""
    places = {"ACTUM_KEYS": str(folder / "keys"), "ACTUM_CACHE": str(folder / "cache")}
    return {"PATH": os.environ["PATH"], "HOME": str(folder), **places, **more}


def run(folder, *args, stdin="", **variables):
    folder.mkdir(exist_ok=True)
    return subprocess.run(
        ["actum", *map(str, args)],
        cwd=folder,
        env=environment(folder, **variables),
        input=stdin,
        text=True,
        capture_output=True,
        timeout=60,
    )


def eventually(look):
    """What `look` gives, once that is something."""
    for _ in range(1200):
        if found := look():
            return found
        time.sleep(0.05)
    raise AssertionError("it never happened")


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def failure(self):
        return self.status, self.json["code"]


class Server:
    """Its stream, keys and rules are in a folder that clients do not share."""

    def __init__(self, folder: Path, *options, config=""):
        self.folder, self.options, self.port = folder / "server", options, 0
        self.elsewhere = folder / "client"
        self.folder.mkdir(exist_ok=True)
        (self.folder / "actum.toml").write_text(RULES)
        (self.folder / "server.toml").write_text(config)
        self.tokens = {}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        serve = ["actum", "serve", "--json", "--config", "server.toml", *self.options]
        with open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen(
                [*serve, "--listen", f"127.0.0.1:{self.port}"],
                cwd=self.folder,
                env=environment(self.folder),
                stdout=subprocess.PIPE,
                stderr=log,
            )
        with self.process.stdout as announced:
            line = announced.readline()
        assert line, self.log
        self.url = json.loads(line)["url"]
        self.port = int(self.url.rsplit(":", 1)[1])

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def stream(self):
        return f"{self.url}/default"

    def local(self, *args):
        """The output of a command run on the server's machine."""
        done = run(self.folder, *args)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def rows(self, *args):
        return [json.loads(line) for line in self.local(*args, "--json").splitlines()]

    def token(self, role, agent="bot"):
        if (role, agent) not in self.tokens:
            bound = ["--agent", agent] if role == "writer" else []
            self.tokens[role, agent] = self.local("token", "create", "--role", role, *bound)
        return self.tokens[role, agent]

    def remote(self, role, *args, stdin="", **variables):
        """Runs a command on another machine, which has only a token."""
        variables = {"ACTUM_STREAM": self.stream, "ACTUM_TOKEN": self.token(role), **variables}
        return run(self.elsewhere, *args, stdin=stdin, **variables)

    def open(self, who, route, body=None, method=None, headers=()):
        """`who` is a role, a token or nobody. A route without a slash is the default stream's."""
        token = self.token(who) if who in ROLES else who
        path = route if route.startswith("/") else f"/v1/streams/default/{route}".rstrip("/")
        headers = dict(headers) | ({"Authorization": f"Bearer {token}"} if token else {})
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        method = method or ("GET" if body is None else "POST")
        connection.request(method, path, body, headers | {"Connection": "close"})
        return connection.getresponse()

    def call(self, *args, **options):
        with self.open(*args, **options) as reply:
            return Reply(reply.status, reply.headers, reply.read().decode(errors="replace"))

    def add_approver(self):
        key = self.folder.parent / "alice"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        self.local("approvers", "add", "alice", f"{key}.pub")
        return key

    def tamper(self, old, new):
        (segment,) = (self.folder / "actum-log").glob("*.jsonl")
        stored = segment.read_bytes()
        assert old in stored
        segment.write_bytes(stored.replace(old, new, 1))


def ssh_sign(key, statement):
    sign = ["ssh-keygen", "-q", "-Y", "sign", "-n", "actum-approval", "-f", key]
    return subprocess.run(sign, input=statement, text=True, capture_output=True, check=True).stdout
