import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import actum, { toolprint } from "actum";
import { only, PACKAGE } from "./support.mjs";

const FIXTURES = join(PACKAGE, "../crates/actum-interop/tests/fixtures");
const fixture = (name: string) => readFileSync(`${FIXTURES}/toolprint/${name}.json`, "utf8");
const [AGENT, TOOL] = [Buffer.alloc(32, 0x41), Buffer.alloc(32, 0x42)];

async function reason(...args: Parameters<typeof toolprint.verify>): Promise<string> {
  const result = await toolprint.verify(...args);
  return result.ok ? "ok" : result.reason;
}

test("signing gives the reference's envelope, and verifying rejects what it does", async () => {
  const basic = fixture("basic");
  const signed = toolprint.signAgent(toolprint.unverifiedReceipt(basic), AGENT);
  assert.deepEqual(toolprint.countersignTool(signed, TOOL), JSON.parse(basic));
  const now = new Date("2026-06-01T13:00:00Z");
  assert.equal(await reason(basic, { now }), "ok");
  assert.match(await reason(basic, { now, window: 60 }), /time|window/);
  assert.match(await reason(basic, { now, args: {} }), /args|plaintext/);
  assert.match(await reason(fixture("tampered-payload"), { window: false }), /sig/);
  assert.equal(
    await reason(basic, { now, resolver: async (it) => toolprint.parseDidKey(it) }),
    "ok",
  );
  assert.equal(await reason(basic, { now, resolver: () => null }), "did");
  assert.equal(toolprint.canonical({ b: 1e21, a: "é" }), '{"a":"é","b":1e+21}');
  assert.throws(() => toolprint.sha256Hash([Number.NaN]), { reason: "value" });
});

test("a tool signs only the call that it saw, and the decision keeps the envelope", async () => {
  const key = toolprint.createKey("tool.key");
  assert.deepEqual(toolprint.readKey("tool.key"), key);
  const seen = { name: "book", args: { room_id: 7 }, response: true };
  const call = await actum.decision("book", seen.args).begin();
  const offer = toolprint.offer(AGENT, toolprint.did(key), seen);
  assert.throws(
    () => toolprint.countersign(key, offer, { ...seen, response: 1 }),
    toolprint.Rejected,
  );
  const stranger = { agent: toolprint.did(TOOL) };
  assert.throws(() => toolprint.countersign(key, offer, seen, stranger), { reason: "wrong_call" });
  const envelope = toolprint.accept(offer, toolprint.countersign(key, offer, seen));
  call.countersigned(envelope);
  await call.finish("ok", { result: true });
  assert.throws(() => call.countersigned(envelope), actum.Conflict);
  const parties = { agent: toolprint.did(AGENT), tool: toolprint.did(key) };
  const covered = { problem: null, coversArgs: true, coversResponse: true };
  assert.deepEqual((await only()).toolprint, { envelope, ...parties, ...covered });

  const first = toolprint.unverifiedReceipt(envelope);
  const next = toolprint.offer(AGENT, parties.tool, seen, { parent: first.id });
  const second = toolprint.unverifiedReceipt(next);
  assert.deepEqual([toolprint.chain(first, second), toolprint.chain(second, first)], [true, false]);
});

test("another product's log is imported once, unless it is broken", async () => {
  const importFile = (name: string) => actum.importFile(`${FIXTURES}/${name}`);
  assert.equal((await importFile("toolprint/basic.json")).added, 1);
  assert.equal((await importFile("toolprint/basic.json")).added, 0);
  await assert.rejects(importFile("toolprint/tampered-payload.json"), actum.Damaged);
  assert.equal((await only()).imported?.broken, false);
});
