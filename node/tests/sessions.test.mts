import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { setImmediate as turn } from "node:timers/promises";
import { context, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import actum from "actum";
import { all, column, entries, only, program } from "./support.mjs";

const act = actum.tool(async function act(_?: { who: string }) {});

test("concurrent sessions keep their own calls", async () => {
  const agents = Array.from({ length: 100 }, (_, at) => `agent-${at}`);
  const run = (agent: string) =>
    actum.session({ agent }, async () => {
      await turn();
      await act({ who: agent });
    });
  await Promise.all(agents.map(run));
  const found = await all();
  assert.deepEqual([found.length, entries("session_end").length], [100, 100]);
  assert.ok(found.every((it) => it.agent === it.args.who));
  assert.equal(new Set(found.map((it) => it.session)).size, 100);
});

test("a session records its notes in order, and an inner one inherits from it", async () => {
  const id = await actum.session({ agent: "bot", subject: "c_81", user: "u" }, (session) => {
    session.note("approved", { reasoning: "damaged", score: 2 });
    actum.modelCall({ model: "m", prompt: "p", response: "r", callIds: "call_1" });
    session.event("rollout", { step_number: 1 });
    return actum.session({ onBehalfOf: "alice" }, () => act()).then(() => session.id);
  });
  const items = await actum.timeline({ session: id }).toArray();
  const kinds = ["session_start", "note", "model_call", "event", "session_end"];
  assert.deepEqual(
    items.map((it) => it.kind),
    kinds,
  );
  assert.match(
    JSON.stringify(items.map((it) => it.fields)),
    /"u".*"damaged".*"p".*"data.step_number"/,
  );
  const { agent, subject, onBehalfOf, session } = await only();
  assert.deepEqual([agent, subject, onBehalfOf, session === id], ["bot", "c_81", "alice", false]);
  assert.throws(() => actum.event(""), { code: "bad_input", message: /name/ });
});

test("work joins a session through `inside` or `bind`, and by no other way", async () => {
  const session = actum.session({ id: "s1" });
  const queued = session.inside(() => actum.bind(act));
  await act();
  await queued();
  await Promise.all([session.end(), session.end()]);
  assert.throws(() => actum.session({ id: "s2" }, () => assert.fail("no")), /no/);
  assert.deepEqual(await column("session"), [null, "s1"]);
  assert.deepEqual(
    entries("session_end").map((it) => it.session),
    ["s1", "s2"],
  );
});

test("a session inside another with the same id has its own subject", async () => {
  const about = (subject: string) => ({ id: "chat", subject });
  await actum.session(about("c_1"), () => actum.session(about("c_2"), () => act()));
  assert.equal((await only()).subject, "c_2");
});

test("a call's parent is the one around it in the same stream, and never its generator", async () => {
  const other = actum.open("other");
  const elsewhere = other.tool(async function elsewhere() {
    await act();
  });
  const outer = actum.tool(async function* outer() {
    yield await elsewhere();
  });
  for await (const _ of outer()) await act();
  const [first] = await column("seq");
  assert.deepEqual(await column("parent"), [null, first, null]);
  assert.equal((await other.query().next()).value.parent, null);
});

test("entries carry the OpenTelemetry span", async () => {
  context.setGlobalContextManager(new AsyncLocalStorageContextManager());
  const ids = { traceId: "ab".repeat(16), spanId: "cd".repeat(8), traceFlags: 1 };
  await context.with(trace.setSpanContext(context.active(), ids), act);
  await act();
  context.disable();
  assert.deepEqual(await column("trace"), [ids.traceId, null]);
  assert.deepEqual(await column("span"), [ids.spanId, null]);
});

test("the loop turns while another process holds the stream", async () => {
  await act();
  const code = `import fcntl, sys
fcntl.flock(held := open("actum-log/lock"), fcntl.LOCK_EX); print(flush=True); sys.stdin.read()`;
  const holder = spawn("python3", ["-c", code]);
  await once(holder.stdout, "data");
  actum.note("queued");
  const calls = Promise.all([act(), actum.session({}, async () => act()), actum.verify()]);
  for (let turns = 0; turns < 50; turns++) await turn();
  assert.equal(entries("intent").length, 1);
  holder.stdin.end();
  await calls;
  assert.equal(entries("outcome").length, 3);
});

for (const [ending, status] of [
  ["", 0],
  ["process.exit(3)", 3],
  ["throw Error()", 1],
] as const) {
  test(`nothing is unwritten when a process ends with \`${ending}\``, async () => {
    const code = `
      process.on("exit", () => actum.note("goodbye"));
      actum.session({}, async () => {
        await actum.tool(function hang() {
          for (let at = 0; at < 100; at++) actum.note(at);
          queueMicrotask(() => { ${ending} });
          return new Promise(() => {});
        })();
      });`;
    program(code, status);
    assert.deepEqual([entries("note").length, entries("session_end").length], [101, 1]);
    const { status: recorded, agent } = await only();
    assert.deepEqual([recorded, agent, (await actum.verify()).ok], ["unknown", "program", true]);
  });
}

test("worker threads and a cluster write to one stream, even if a worker is terminated", async () => {
  writeFileSync(
    "worker.cjs",
    `const actum = require("actum");
    const { workerData, parentPort } = require("node:worker_threads");
    const act = actum.tool(async function act() {
      if (!workerData) return;
      for (let at = 0; at < 200; at++) actum.note(at);
      parentPort.postMessage("running");
      for (;;);
    });
    Promise.all(Array.from({ length: workerData ? 1 : 20 }, act))
      .then(() => parentPort ?? require("node:cluster").worker.disconnect());`,
  );
  program(`
    import cluster from "node:cluster";
    import { Worker } from "node:worker_threads";
    cluster.setupPrimary({ exec: "worker.cjs" });
    for (const name of ["a", "b"]) {
      cluster.fork({ ACTUM_AGENT: "process-" + name });
      const env = { ...process.env, ACTUM_AGENT: "thread-" + name };
      new Worker("./worker.cjs", { env, execArgv: [] });
    }
    const stuck = new Worker("./worker.cjs", { workerData: true, execArgv: [] });
    stuck.on("message", () => stuck.terminate());`);
  const { total, breakdowns } = await actum.stats({ by: "agent", status: "ok" });
  assert.deepEqual([total.decisions, breakdowns[0]?.groups.length], [80, 4]);
  await only({ status: "unknown" });
  assert.deepEqual([entries("note").length, (await actum.verify()).ok], [200, true]);
});
