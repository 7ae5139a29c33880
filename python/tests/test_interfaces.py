"""Every interface on one stream. The npm package must have been built, as `./test` does."""

import json
import subprocess
from datetime import datetime, timezone
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest
from serving import Server, environment, eventually
from test_server_grpc import Client, drafts

import actum

tomllib = pytest.importorskip("tomllib")

ROOT = Path(__file__).parents[2]


def output(command, env=None):
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout


def node(code, env=None):
    """What the body of an async function returns."""
    package = json.dumps(str(ROOT / "node"))
    show = "(it) => console.log(JSON.stringify(it ?? null))"
    program = f"const actum = require({package}); (async () => {{ {code} }})().then({show})"
    return json.loads(output(["node", "-e", program], env))


@pytest.fixture(scope="module")
def rust():
    built = ROOT / "target/debug/examples/record_and_verify"
    assert built.exists(), "run `cargo build --workspace --examples` first"
    return built


def decision(name):
    intent = {"kind": "intent", "id": name, "agent": name, "action": "pay", "args": {"amount": 42}}
    return [intent, {"kind": "outcome", "intent": name, "status": "ok"}]


def test_each_interface_verifies_what_the_others_wrote(home, rust):
    direct = [("grpc.enable_http_proxy", 0)]
    with (
        Server(home) as server,
        grpc.insecure_channel(f"127.0.0.1:{server.port}", direct) as channel,
    ):
        client, stream = Client(server, channel), server.folder / "actum-log"
        trust, token = server.local("fingerprint"), server.token("admin")
        local = environment(server.folder, ACTUM_STREAM=str(stream))
        remote = environment(home, ACTUM_STREAM=server.stream, ACTUM_TOKEN=token)
        log, receipts = actum.open(stream, keys=local["ACTUM_KEYS"]), {}

        with log.decision("pay", {"amount": 42}, agent="python") as call:
            pass
        receipts["python"] = log.receipt(call.seq, "args.amount")
        pay = """
            const call = await actum.decision("pay", { amount: 42 }).begin();
            await call.finish();
            return (await actum.receipt(call.seq, { reveal: "args.amount" })).text;"""
        for name, env in [("node", local), ("node-remote", remote)]:
            receipts[name] = node(pay, env | {"ACTUM_AGENT": name})
        receipts["rust"] = output([rust], local | {"ACTUM_AGENT": "rust"})
        Path("drafts").write_text("\n".join(map(json.dumps, decision("command"))))
        server.local("append", home / "drafts")
        server.local("receipt", "command", "--reveal", "args.amount", "-o", home / "made")
        receipts["command"] = Path("made").read_text()
        assert server.call("admin", "entries", decision("rest")).status == 200
        receipts["rest"] = server.call("admin", "decisions/rest/receipt?reveal=args.amount").text
        client.call("admin", "Append", drafts=drafts(*decision("grpc")))
        proved = client.call("admin", "GetReceipt", name="grpc", reveal=["args.amount"])
        receipts["grpc"] = proved.content.decode()

        assert [it.agent for it in log.query(status="ok")] == list(receipts)
        assert node(f"return (await actum.verify({{ trust: '{trust}' }})).ok", remote)
        assert actum.open(server.stream, token=token).verify(trust=trust)

    # A server verifies the whole stream when it starts.
    with server, grpc.insecure_channel(f"127.0.0.1:{server.port}", direct) as channel:
        report = eventually(lambda: server.call("admin", "verification").json["report"])
        assert (report["verdict"], report["entries"]) == (
            "verified",
            log.verify(trust=trust).entries,
        )
        same = Client(server, channel).call("admin", "GetVerification")
        assert json.loads(same.json)["report"] == report

    for name, text in receipts.items():
        Path(name).write_text(text)
        shown = actum.verify(name, trust=trust).decision
        assert (shown.agent, shown.args) == (name, {"amount": 42})
    Path("forged").write_text(receipts["node"].replace("pay", "buy"))
    files = [*receipts, "forged"]

    def verdicts():
        """An auditor's, on the stream and then each receipt, from each interface."""
        auditor = environment(home, ACTUM_STREAM=str(stream))
        sources = [str(stream), *files]
        verify = f"async (it) => (await actum.verify(it, {{ trust: '{trust}' }})).verdict"
        command = ["actum", "verify", "--json", "--trust", trust]
        runs = [subprocess.run([*command, it], capture_output=True) for it in sources]
        return [
            [actum.verify(it, trust=trust).verdict for it in sources],
            node(f"return Promise.all({json.dumps(sources)}.map({verify}))", auditor),
            output([rust, trust, *files], auditor).split(),
            [json.loads(it.stdout)["verdict"] for it in runs],
        ]

    on_receipts = ["verified"] * len(receipts) + ["tampered"]
    assert verdicts() == [["verified", *on_receipts]] * 4
    server.tamper(b'"node-remote"', b'"node-remoat"')
    assert verdicts() == [["tampered", *on_receipts]] * 4


def test_one_approval_covers_the_same_call_from_either_language(log, ssh_key, monkeypatch):
    cases = tomllib.loads(Path(__file__).with_name("same_call.toml").read_text("utf-8"))
    names = {"datetime": datetime, "timezone": timezone, "SimpleNamespace": SimpleNamespace}
    Path("actum.toml").write_text('[actions.pay]\napproval = { by = ["alice"] }\n')
    monkeypatch.setenv("ACTUM_AGENT", "bot")
    log.add_approver("alice", f"{ssh_key('alice')}.pub")

    @actum.tool(target="{case}", subject="c_81")
    def pay(case, value):
        return "ran"

    def from_python(which="python"):
        def attempt(name, case):
            try:
                return pay(name, eval(case[which], dict(names)))
            except actum.ApprovalRequired as required:
                return required.request

        return {name: attempt(name, case) for name, case in cases.items()}

    def from_node():
        values = ", ".join(f"{name}: {case['node']}" for name, case in cases.items())
        return node(f"""
            const options = {{ action: "pay", target: "{{case}}", subject: "c_81" }};
            const pay = actum.tool(async () => "ran", options), results = {{}};
            for (const [name, value] of Object.entries({{ {values} }})) {{
              results[name] = await pay({{ case: name, value }}).catch((it) => it.request);
            }}
            return results;""")

    for ask, run in [(from_python, from_node), (from_node, from_python)]:
        for request in ask().values():
            log.approve(request, "alice")
        assert "ran" not in from_python("other").values()
        assert run() == dict.fromkeys(cases, "ran")
        assert "ran" not in ask().values()
