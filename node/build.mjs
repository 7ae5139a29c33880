// Builds dist/. `--debug` builds the native half in Cargo's debug profile, with the rest of the
// workspace so that the tests' builds are shared; `--no-native` leaves it as it is.

import { execFileSync } from "node:child_process";
import { copyFileSync, rmSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL(".", import.meta.url)));
const stdio = ["ignore", "pipe", "inherit"];

execFileSync("node_modules/.bin/tsc", ["-p", "."], { stdio: ["ignore", 2, 2] });
copyFileSync("../LICENSE", "dist/LICENSE");

if (!process.argv.includes("--no-native")) {
  const which = process.argv.includes("--debug") ? ["--workspace"] : ["--release"];
  const build = ["build", "--lib", "--locked", "--message-format=json-render-diagnostics"];
  const said = execFileSync("cargo", [...build, ...which], { stdio, maxBuffer: 1 << 28 });
  const messages = String(said)
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const built = messages.find((it) => it.target?.name === "actum_node" && it.filenames);
  // A process that has the old file loaded would crash if it were written over.
  rmSync("dist/actum.node", { force: true });
  copyFileSync(built.filenames[0], "dist/actum.node");
}
