"""A MinIO, a PostgreSQL and a slow link, each on loopback for the length of a `with` block."""

import asyncio
import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

USER, PASSWORD = "benchmark", "not-a-secret"
REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) /\S* HTTP/1\.1\r\n")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def running(command: list[str], ready: list[str], stop: int, **options: Any) -> Iterator[None]:
    """Runs a server from the time that the command `ready` succeeds."""
    quiet: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
    with subprocess.Popen(command, **quiet) as server:
        try:
            deadline = time.monotonic() + 120
            while subprocess.run(ready, check=False, **quiet).returncode:
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start")
                time.sleep(0.05)
            yield
        finally:
            server.send_signal(stop)


@contextlib.contextmanager
def minio(folder: Path) -> Iterator[int]:
    """Gives the port of a server that has the bucket `evidence`."""
    port = free_port()
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "MINIO_ROOT_USER": USER,
        "MINIO_ROOT_PASSWORD": PASSWORD,
        **dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off"),
    }
    command = ["minio", "server", str(folder / "data"), "--address", f"127.0.0.1:{port}"]
    command += ["--console-address", f"127.0.0.1:{free_port()}"]
    create = ["curl", "-f", "-X", "PUT", "--aws-sigv4", "aws:amz:us-east-1:s3"]
    create += ["-u", f"{USER}:{PASSWORD}", "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
    with running(command, [*create, f"http://127.0.0.1:{port}/evidence"], signal.SIGKILL, env=env):
        yield port


def bucket_env(port: int) -> dict[str, str]:
    return {
        "AWS_ACCESS_KEY_ID": USER,
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ALLOW_HTTP": "true",
    }


@contextlib.contextmanager
def postgres() -> Iterator[int]:
    """Gives the port of a server with default settings, whose commits are therefore durable."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        options: dict[str, Any] = {"cwd": folder, "env": {"PATH": os.environ["PATH"]}}
        if os.geteuid() == 0:  # The server refuses to be root.
            shutil.chown(folder, 65534, 65534)
            options |= {"user": 65534, "group": 65534}
        initdb = ["initdb", "data", "-U", USER, "--pwfile=password", "-A", "scram-sha-256", "-N"]
        subprocess.run(initdb, check=True, capture_output=True, **options)
        address = ["-h", "127.0.0.1", "-p", str(port)]
        command = ["postgres", "-D", "data", "-k", "", *address]
        with running(command, ["pg_isready", "-U", USER, *address], signal.SIGQUIT, **options):
            yield port


def database_url(port: int, stream: str = "default") -> str:
    return f"postgres://{USER}:{PASSWORD}@127.0.0.1:{port}/postgres?stream={stream}"


class Link:
    """A proxy to a local port, which counts HTTP requests and adds `delay` to each round trip."""

    def __init__(self, target: int, delay: float = 0) -> None:
        self.target, self.delay, self.requests = target, delay, 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._ended = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()))

    def __enter__(self) -> "Link":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()

    async def _serve(self) -> None:
        server = await asyncio.start_server(self._relay, sock=self._listener)
        await asyncio.to_thread(self._ended.wait)
        server.close()

    async def _relay(self, asks: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        with contextlib.suppress(asyncio.CancelledError):
            answers, store = await asyncio.open_connection("127.0.0.1", self.target)
            for end in (client, store):
                end.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await asyncio.gather(
                self._pump(asks, store, self.delay), self._pump(answers, client, 0)
            )

    async def _pump(
        self, source: asyncio.StreamReader, to: asyncio.StreamWriter, delay: float
    ) -> None:
        later = asyncio.get_running_loop().call_later
        with contextlib.suppress(ConnectionError):
            while data := await source.read(1 << 20):
                self.requests += bool(REQUEST.match(data))
                if delay:
                    later(delay, to.write, data)
                else:
                    to.write(data)
                    await to.drain()
        later(delay, to.close)
