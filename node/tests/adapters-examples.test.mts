/** The examples, each as a program of its own. */

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { environment } from "./adapters/offline.mjs";
import { scripted, use } from "./adapters/scripted-model.mjs";
import { only, PACKAGE, program } from "./support.mjs";

const ASKED = { customer: "c_81", amount: 42 };
const node = (args: string[], env: NodeJS.ProcessEnv) =>
  promisify(execFile)(process.execPath, args, { env, timeout: 60_000 });

for (const name of fs.readdirSync(join(PACKAGE, "examples"))) {
  test(`examples/${name}`, async (t) => {
    const tool = name.startsWith("claude") ? "mcp__shop__refund" : "refund";
    const { url } = await scripted(t, [use("call_0", tool, ASKED)]);
    const env = environment(url);
    if (name.startsWith("vercel")) env.ANTHROPIC_BASE_URL += "/v1";
    const { stdout, stderr } = await node([join(PACKAGE, "examples", name)], env);
    assert.equal(stdout, "done\n");
    assert.doesNotMatch(stderr, /Warning/);
    const { action, status, args, callId } = await only();
    assert.deepEqual([action, status, args, callId], [tool, "ok", ASKED, "call_0"]);
  });
}

for (const [framework, example] of [
  ["openai-agents", "openai-agents"],
  ["langchain", "langchain-agent"],
]) {
  test(`${framework} is recorded when it is loaded by \`require\`, after the line`, async (t) => {
    const source = fs.readFileSync(join(PACKAGE, "examples", `${example}.mjs`), "utf8");
    const body = source
      .replace(/^actum\.instrument.*/m, "")
      .replace(/^import (.*) from (.*);/gm, "const $1 = require($2);");
    const line = `require("actum").instrument("${framework}");`;
    fs.writeFileSync("program.cjs", `${line}\n(async () => {\n${body}\n})();`);
    fs.mkdirSync("app/node_modules", { recursive: true });
    fs.renameSync("program.cjs", "app/program.cjs");
    fs.symlinkSync(PACKAGE, "app/node_modules/actum");
    fs.symlinkSync(join(PACKAGE, "node_modules"), "node_modules");
    const { url } = await scripted(t, [use("call_0", "refund", ASKED)]);
    assert.equal((await node(["app/program.cjs"], environment(url))).stdout, "done\n");
    assert.equal((await only()).callId, "call_0");
  });
}

test("importing Actum loads no adapter and no framework", () => {
  const { stdout } = program(`
    import { createRequire } from "node:module";
    const loaded = Object.keys(createRequire(import.meta.url).cache);
    console.log(loaded.length > 0, loaded.filter((it) => /dist.adapters|node_modules/.test(it)));`);
  assert.equal(stdout, "true []\n");
});

test("the manual names the versions that are tested", () => {
  const manual = fs.readFileSync(join(PACKAGE, "../docs/frameworks-typescript.md"), "utf8");
  const { devDependencies } = JSON.parse(fs.readFileSync(join(PACKAGE, "package.json"), "utf8"));
  const named = [...manual.matchAll(/`([@\w/-]+)` (\d+\.\d+\.\d+)/g)];
  assert.equal(named.length, 7);
  for (const [, name, version] of named) assert.equal(devDependencies[name as string], version);
});
