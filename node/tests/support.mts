/** Every test gets a folder, keys and a default stream of its own. */

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import actum, { type Decision, type Filter } from "actum";

export const PACKAGE = fileURLToPath(new URL("..", import.meta.url));

beforeEach(() => {
  const home = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "actum-")));
  for (const name of Object.keys(process.env)) {
    if (/^(ACTUM_|OTEL_|SSH_|AWS_|NODE_TEST_)/.test(name)) delete process.env[name];
  }
  Object.assign(process.env, { ACTUM_KEYS: join(home, "keys"), ACTUM_CACHE: join(home, "cache") });
  process.chdir(home);
});

afterEach(async () => {
  await actum.close();
  const home = process.cwd();
  process.chdir(tmpdir());
  fs.rmSync(home, { recursive: true });
});

export function all(filter?: Filter): Promise<Decision[]> {
  return actum.query(filter).toArray();
}

export async function only(filter?: Filter): Promise<Decision> {
  const found = await all(filter);
  assert.equal(found.length, 1);
  return found[0] as Decision;
}

export async function column<K extends keyof Decision>(name: K): Promise<Decision[K][]> {
  return (await all()).map((it) => it[name]);
}

/** The clear part of each entry of this kind that is on disk now. */
export function entries(kind: string): Record<string, unknown>[] {
  const [segment] = fs.readdirSync("actum-log").filter((name) => name.endsWith(".jsonl"));
  const lines = fs.readFileSync(`actum-log/${segment}`, "utf8").split("\n");
  return lines.filter((it) => it.includes(`"kind":"${kind}"`)).map((it) => JSON.parse(it));
}

/** Makes `import "actum"` work in the test's folder. */
export function link(): void {
  fs.mkdirSync("node_modules", { recursive: true });
  if (!fs.existsSync("node_modules/actum")) fs.symlinkSync(PACKAGE, "node_modules/actum");
}

export function node(args: string[], status = 0) {
  const done = spawnSync(process.execPath, args, { encoding: "utf8", timeout: 60_000 });
  assert.equal(done.status, status, done.stderr);
  return done;
}

/** Runs a module in a fresh process, which has to end by itself. */
export function program(code: string, status = 0) {
  link();
  fs.writeFileSync("program.mjs", `import actum from "actum";\n${code}`);
  return node(["--expose-gc", "program.mjs"], status);
}

export function sshKey(name: string): string {
  execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", name]);
  return name;
}

export async function eventually<T>(look: () => Promise<T | undefined>): Promise<T> {
  for (let tries = 0; tries < 3000; tries++) {
    const found = await look();
    if (found) return found;
    await sleep(10);
  }
  assert.fail("it never happened");
}

/** Puts a file in the stream's place, which stops even the superuser. */
export function takeAway(): void {
  fs.renameSync("actum-log", "away");
  fs.writeFileSync("actum-log", "");
}

export function bringBack(): void {
  fs.rmSync("actum-log");
  fs.renameSync("away", "actum-log");
}
