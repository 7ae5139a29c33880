"""Streams in MinIO and PostgreSQL, from a process that forks."""

import os
import runpy
import threading
from pathlib import Path

import pytest

import actum

services = runpy.run_path(str(Path(__file__).parents[2] / "benches/services.py"))


@pytest.fixture(params=["bucket", "database"])
def location(request, home, monkeypatch):
    if request.param == "database":
        with services["postgres"]() as port:
            yield services["database_url"](port)
        return
    with services["minio"](home) as port:
        for name, value in services["bucket_env"](port).items():
            monkeypatch.setenv(name, value)
        yield "s3://evidence/support"


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_children_forked_during_commits_record_on_connections_of_their_own(location):
    log = actum.open(location)
    assert services["PASSWORD"] not in repr(log)

    @log.tool
    def ping(caller):
        return caller

    ping("first")
    busy = threading.Thread(target=lambda: [ping("thread") for _ in range(20)])
    busy.start()
    children = []
    for _ in range(3):
        if (child := os.fork()) == 0:
            try:
                os._exit(0 if ping("child") == "child" and log.verify().entries > 3 else 1)
            finally:
                os._exit(2)
        children.append(child)
    busy.join()
    assert [os.waitpid(child, 0)[1] for child in children] == [0, 0, 0]
    callers = sorted(decision.result for decision in log.query())
    assert callers == ["child"] * 3 + ["first"] + ["thread"] * 20
    assert log.verify()
    log.close()
