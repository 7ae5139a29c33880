"""Outages, forks, exits and damage, as a Python program meets them."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import bring_back, entries, eventually, only, python, segment, take_away

import actum


@actum.tool
def act(ran):
    ran.append(True)
    return "done"


@pytest.fixture
def ran():
    """Also starts the stream."""
    act([])
    return []


def test_threads_handles_and_processes_make_one_chain():
    def in_thread(name):
        tool = actum.open("actum-log").tool(action=name)(lambda n: n)
        return [tool(n) for n in range(20)]

    def in_process(name):
        python(f"import actum; list(map(actum.tool(action={name!r})(lambda n: n), range(20)))")

    with ThreadPoolExecutor(6) as pool:
        jobs = [
            pool.submit(run, f"{run.__name__}{n}") for run in (in_thread, in_process) for n in "123"
        ]
    assert not any(job.exception() for job in jobs)
    made = [(it.action, it.result) for it in actum.query()]
    assert len(made) == len(set(made)) == 120 and actum.verify()


def test_forking_while_other_threads_commit():
    python("""
        import actum, asyncio, os, threading
        act = actum.tool(action="act")(lambda who: who)
        later = actum.tool(action="later")(asyncio.sleep)
        stop = threading.Event()
        async def busy():
            while not stop.is_set():
                await asyncio.gather(*(later(0) for _ in range(5)))
        act("parent")
        thread = threading.Thread(target=asyncio.run, args=[busy()])
        thread.start()
        for _ in range(10):
            if (child := os.fork()) == 0:
                act("child")
                asyncio.run(later(0, "child"))
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
        stop.set()
    """)
    assert sum(it.result == "child" for it in actum.query()) == 20
    assert {it.status for it in actum.query()} == {"ok"} and actum.verify()


def test_a_child_forked_inside_a_call_does_not_end_it():
    done = python("""
        import actum, os, sys
        @actum.tool
        def forks():
            if (child := os.fork()) == 0:
                sys.exit(0)
            return os.waitpid(child, 0)[1]
        with actum.session():
            forks()
    """)
    assert (only().status, only().result, done.stderr) == ("ok", 0, "")
    assert len(entries("session_end")) == 1


def test_exit_flushes_what_a_loop_left_and_closes_what_was_running():
    done = python("""
        import actum, asyncio
        @actum.tool
        def rows():
            yield 1
        steps = rows(); next(steps)
        call = actum.decision("left").begin()
        async def main():
            for n in range(500):
                actum.note(n)
        loop = asyncio.new_event_loop()
        loop.run_until_complete(main())
    """)
    assert len(entries("note")) == 500 and done.stderr == "" and actum.verify()
    assert [it.status for it in actum.query()] == ["unknown", "unknown"]


def test_exit_while_daemon_threads_write():
    done = python("""
        import actum, asyncio, threading
        act, later = actum.tool(action="act")(lambda: 1), actum.tool(asyncio.sleep)
        started = threading.Barrier(3)
        async def busy():
            await later(0); started.wait()
            while True: await later(0)
        def blocking():
            act(); started.wait()
            while True: act()
        threading.Thread(target=blocking, daemon=True).start()
        threading.Thread(target=asyncio.run, args=[busy()], daemon=True).start()
        started.wait()
    """)
    assert done.stderr == "" and actum.verify().verdict in ("verified", "unfinished")


def test_a_killed_tool_is_open():
    python("import actum, os; actum.tool(lambda: os.kill(os.getpid(), 9))()", status=-9)
    assert only().status == "open" and actum.verify()


def test_a_full_disk_stops_the_tool_and_writing_resumes():
    python("""
        import actum, glob, os, resource
        ran = []
        act = actum.tool(action="act")(lambda n: ran.append(n))
        act(1)
        size, limits = os.path.getsize(*glob.glob("actum-log/*.jsonl")), resource.RLIMIT_FSIZE
        before = resource.getrlimit(limits)
        resource.setrlimit(limits, (size + 100, before[1]))
        try: act(2)
        except actum.Unavailable: pass
        resource.setrlimit(limits, before)
        act(3)
        assert ran == [1, 3]
    """)
    assert [it.args.n for it in actum.query()] == [1, 3] and actum.verify()


def test_nothing_runs_while_the_stream_is_down(ran):
    take_away()
    with pytest.raises(actum.Unavailable, match="actum-log"):
        act(ran)
    with pytest.raises(actum.Unavailable):
        asyncio.run(actum.tool(asyncio.sleep)(0))
    with pytest.raises(actum.Unavailable), actum.session():
        ran.append(True)
    bring_back()
    assert not ran and act(ran) == "done" and actum.verify()


@pytest.mark.parametrize("asynchronous", [False, True])
def test_an_outcome_that_cannot_be_written_is_reported_and_retried(caplog, asynchronous):
    def breaks():
        take_away()
        return "refunded"

    async def breaks_later():
        return breaks()

    result = asyncio.run(actum.tool(breaks_later)()) if asynchronous else actum.tool(breaks)()
    assert result == "refunded" and "being retried" in caplog.text
    bring_back()
    eventually(lambda: only().result == "refunded")


def test_running_unrecorded_leaves_a_gap(ran):
    take_away()
    assert actum.tool(run_unrecorded=True)(lambda: "ran")() == "ran"
    assert asyncio.run(actum.tool(run_unrecorded=True)(asyncio.sleep)(0, "ran")) == "ran"
    with actum.decision("block", run_unrecorded=True) as block:
        assert block.seq is None
    bring_back()
    act(ran)
    assert actum.verify().unrecorded_calls == 3


def test_a_torn_commit_is_set_aside(ran):
    with segment().open("ab") as file:
        file.write(b'{"action":"half')
    assert actum.verify().verdict == "unfinished"
    act(ran)
    assert actum.verify() and actum.verify().recoveries == 1


def test_a_shortened_stream_is_refused(ran):
    earlier = segment().read_bytes()
    act([])
    actum.close()
    segment().write_bytes(earlier)
    with pytest.raises(actum.RolledBack):
        act(ran)
    assert not ran and actum.verify().verdict == "tampered"


def test_a_changed_byte_is_named(ran):
    actum.close()
    segment().write_bytes(segment().read_bytes().replace(b'"action":"act"', b'"action":"acT"'))
    report = actum.verify()
    assert not report and (report.verdict, report.first_bad) == ("tampered", 1)
    assert "entry 1" in str(report)


def test_lines_added_without_the_key_are_never_sealed(ran):
    actum.close()
    with segment().open("ab") as file:
        file.writelines(segment().read_bytes().splitlines(keepends=True)[-3:])
    with pytest.raises(actum.Damaged):
        act(ran)
    assert not ran


def test_a_stream_rewritten_under_another_key_is_not_verified(ran, log):
    fingerprint = log.fingerprint
    actum.close()
    shutil.rmtree("actum-log")
    actum.open("actum-log", keys="theirs").note("all is well")
    assert actum.verify(trust=fingerprint).problem.fault == "wrong_key"
    assert not actum.verify()


def test_nothing_is_written_without_the_signing_key(ran):
    actum.configure(keys="empty")
    before = segment().read_bytes()
    with pytest.raises(actum.NoKey, match="key"):
        act(ran)
    assert not ran and segment().read_bytes() == before


def test_an_empty_folder_is_not_valid():
    Path("empty").mkdir()
    report = actum.verify("empty")
    assert not report and report.verdict == "unchecked"


def test_secrets_are_in_no_file_and_no_default_receipt(home):
    @actum.tool(subject="{who}")
    def leaks(who, text):
        raise OSError("hunter2-in-error")

    with actum.session(user="hunter2-in-metadata"), pytest.raises(OSError):
        actum.note("hunter2-in-note")
        leaks("c_1", "hunter2-in-argument")
    actum.receipt(only().seq).save("default.receipt")
    assert not [it for it in home.rglob("*") if it.is_file() and b"hunter2" in it.read_bytes()]


def test_a_closed_log_lets_running_calls_finish():
    log = actum.open("own")
    with log.session(), log.decision("running"):
        log.close()
        with pytest.raises(actum.Closed):
            log.note("late")
    with pytest.raises(actum.Closed):
        log.tool(lambda: None)()
    assert only(log).status == "ok" and len(entries("session_end", "own")) == 1
