"""Looking at a stream from outside, and putting it out of reach."""

import contextlib
import fcntl
import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import actum


def segment(stream="actum-log"):
    return max(Path(stream).glob("*.jsonl"))


def entries(kind, stream="actum-log"):
    """The clear part of each stored entry of this kind."""
    lines = map(json.loads, segment(stream).read_bytes().splitlines())
    return [line for line in lines if isinstance(line, dict) and line.get("kind") == kind]


def only(log=actum, **filters):
    (decision,) = log.query(**filters)
    return decision


def by_action(log=actum):
    return {decision.action: decision for decision in log.query()}


def python(code, status=0):
    """Runs a program in a fresh interpreter."""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", textwrap.dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == status, done.stderr
    return done


def command(*args, status=0):
    done = subprocess.run([sys.executable, "-m", "actum", *args], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def eventually(condition):
    deadline = time.monotonic() + 30
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def take_away():
    """Puts a file in the stream's place, which stops even the superuser."""
    os.rename("actum-log", "away")
    Path("actum-log").touch()


def bring_back():
    os.remove("actum-log")
    os.rename("away", "actum-log")


@contextlib.contextmanager
def another_writers_turn():
    """Holds the stream's lock, as another process does while it commits."""
    lock = os.open("actum-log/lock", os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)
