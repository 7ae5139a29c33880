/** The package as it is installed, outside the checkout, and the manual's examples run with it. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import actum from "actum";
import { all, node, only, PACKAGE } from "./support.mjs";

const project = fs.mkdtempSync(join(tmpdir(), "actum-project-"));

before(() => {
  const env = { ...process.env, npm_config_update_notifier: "false" };
  const options = ["--silent", "--offline", "--ignore-scripts", "--cache", join(project, "cache")];
  const npm = (...args: string[]) =>
    execFileSync("npm", [...args, ...options], { cwd: project, env });
  fs.writeFileSync(join(project, "package.json"), "{}");
  npm("install", "--no-audit", `./${String(npm("pack", PACKAGE)).trim()}`);
});

after(() => fs.rmSync(project, { recursive: true }));

/** Checks the types of a program, compiles it and runs it. */
function run(name: string, code: string): string {
  const file = join(project, name);
  fs.writeFileSync(file, code);
  const types = ["--types", "node", "--typeRoots", join(PACKAGE, "node_modules/@types")];
  const options = ["--strict", "--module", "node16", "--target", "es2022", "--lib", "es2022"];
  const tsc = join(PACKAGE, "node_modules/.bin/tsc");
  execFileSync(tsc, [...options, ...types, file], { stdio: ["ignore", 2, 2] });
  return node([file.replace(/ts$/, "js")]).stdout;
}

test("`import` and `require` share their sessions, streams and errors", async () => {
  const code = `
    import required, { tool } from "actum";
    import("actum").then(async (imported) => {
      const double = tool((it: number) => it * 2, { action: "double" });
      const result: number = imported.session({ agent: "both" }, () => double(2));
      console.log(result, new required.Refused() instanceof imported.default.Error);
    });`;
  assert.equal(run("both.cts", code), "4 true\n");
  assert.equal((await only()).agent, "both");
});

test("it installs the command", () => {
  const trust = actum.defaultLog().fingerprint;
  const command = join(project, "node_modules/.bin/actum");
  assert.match(node([command, "verify", "--trust", trust]).stdout, /Verified/);
  node([command, "verify", "--trust", actum.open("other").fingerprint], 1);
});

for (const page of ["docs/typescript.md", "README.md"]) {
  const text = fs.readFileSync(join(PACKAGE, "..", page), "utf8");
  const blocks = [...text.matchAll(/^```(?:ts|typescript)\n(.*?)^```/gms)].map((it) => it[1]);
  test(`the examples in ${page} work as written`, { skip: blocks.length === 0 }, async () => {
    run("examples.mts", blocks.join("\n"));
    assert.notEqual((await all({ status: "ok" })).length, 0);
    assert.equal((await actum.verify()).ok, true);
  });
}
