/** Checking callers' options, and spelling them for the native half. */

import { fileURLToPath } from "node:url";
import { types } from "node:util";
import { BadInput, Rejected } from "./errors.js";
import type { Approvals, Filter, Handling, Input, Names, Path, Ref } from "./options.js";
import { spellIfAny } from "./values.js";

export const HANDLING = ["omit", "digest", "keep", "sync", "runUnrecorded"] as const;

export function requireObject(given: unknown, what: string): void {
  if (typeof given !== "object" || given === null || Array.isArray(given)) {
    throw new BadInput(`${what} must be an object`);
  }
}

/** A misspelt `omit` or `subject` must not pass in silence. */
export function only<T extends object>(options: T, known: readonly (keyof T)[]): T {
  requireObject(options, "the options");
  const unknown = Object.keys(options).find((name) => !known.includes(name as keyof T));
  if (unknown === undefined) return options;
  throw new BadInput(`there is no option \`${unknown}\`; use one of ${known.join(", ")}`);
}

/** A name. People also give numbers for these. */
export function text(name: unknown): string | undefined {
  if (name == null) return undefined;
  // Every plain object has the same text, so all would be taken for one subject, or one id.
  const spelt = typeof name === "function" ? "[object Function]" : String(name);
  if (typeof name !== "string" && spelt.startsWith("[object ")) {
    throw new BadInput(`a name must be text or a number, not ${spelt}`);
  }
  return spelt.toWellFormed();
}

export function ref(given: Ref): Ref {
  if (typeof given === "string" || (Number.isSafeInteger(given) && given >= 0)) return given;
  throw new BadInput(`an entry is named by its sequence number or its id, not ${String(given)}`);
}

export function listed(names: Names | undefined): (string | undefined)[] {
  return (typeof names === "string" ? [names] : [...(names ?? [])]).map(text);
}

export function path(given: Path | undefined): string | undefined {
  return given instanceof URL && given.protocol === "file:" ? fileURLToPath(given) : text(given);
}

export function micros(time: Date): number {
  if (typeof time?.getTime === "function" && !Number.isNaN(time.getTime())) {
    return time.getTime() * 1000;
  }
  throw new BadInput("give the time as a valid Date");
}

export function handling({ omit, digest, keep, sync, runUnrecorded }: Handling): string {
  const names = { omit: listed(omit), digest: listed(digest), keep: listed(keep) };
  return JSON.stringify({ ...names, sync, run_unrecorded: runUnrecorded });
}

/** How many milliseconds a call may wait for approval. Its request's expiry ends the wait too. */
export function patience(wait: boolean | number = false): number {
  if (typeof wait === "boolean") return wait ? Infinity : 0;
  if (typeof wait === "number" && wait >= 0) return wait * 1000;
  throw new BadInput("`wait` must be true, false or a number of seconds");
}

export function pinned(inputs: readonly Input[] = []): unknown[] {
  if (!Array.isArray(inputs) || inputs.some((it) => it?.name == null)) {
    throw new BadInput("`inputs` must be a list of { name, version, content }");
  }
  return inputs.map((input: Input) => {
    const { name, version, content } = only(input, ["name", "version", "content"]);
    return [text(name), text(version), spellIfAny(content)];
  });
}

export function reported(approvals: Approvals = {}): unknown[] {
  requireObject(approvals, "`approvals`");
  return Object.entries(approvals).map(([by, approved]) => {
    if (typeof approved === "boolean") return [text(by), approved ? "approved" : "denied"];
    throw new BadInput("`approvals` maps each name to true for approved, or false for denied");
  });
}

/** A value for toolprint to hash. `JSON.stringify` would make some that differ look the same. */
export function json(value: unknown): string {
  const check = (_: string, it: unknown) => {
    if (typeof it === "number" && !Number.isFinite(it)) throw new TypeError(`${it} is not one`);
    if (types.isMap(it) || types.isSet(it)) throw new TypeError("maps and sets are not");
    return it;
  };
  try {
    const spelt = JSON.stringify(value, check);
    if (spelt === undefined) throw new TypeError(`${typeof value} is not one`);
    return spelt;
  } catch (cause) {
    throw new Rejected(`only JSON values can be hashed: ${(cause as Error).message}`, "value");
  }
}

/** A toolprint receipt or envelope, which may be JSON text already. */
export function document(given: object | string): string {
  return typeof given === "string" ? given.toWellFormed() : json(given);
}

/** A filter as JSON, for the library to check. */
export function filter(given: Filter): string {
  requireObject(given, "the filter");
  const { newestFirst, since, until, ...rest } = given;
  const time = (it: unknown) => (it instanceof Date ? (it.toJSON() ?? String(it)) : it);
  return JSON.stringify({
    ...rest,
    since: time(since),
    until: time(until),
    newest_first: newestFirst,
  });
}
