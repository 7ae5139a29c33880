/** Naming a call's arguments, which JavaScript does not. */

import { BadInput } from "./errors.js";
import { isPlain, members, type Named } from "./values.js";

const BY_KEYS = "{}";
const FALLBACK = /^arg\d+$/;

export interface Bound {
  named: Named;
  /** The call's signal. It is not recorded, as it says nothing of what is done. */
  signal?: AbortSignal;
}

function isSignal(value: unknown): value is AbortSignal {
  try {
    return typeof value === "object" && value instanceof AbortSignal;
  } catch {
    return false;
  }
}

/** Among the arguments, or where options and frameworks' contexts keep one. */
function signalOf(args: unknown[]): AbortSignal | undefined {
  for (const arg of args) {
    if (typeof arg !== "object" || arg === null) continue;
    if (isSignal(arg)) return arg;
    try {
      const { signal, abortSignal } = arg as Record<string, unknown>;
      if (isSignal(signal ?? abortSignal)) return (signal ?? abortSignal) as AbortSignal;
    } catch {
      // An argument that cannot be read has no signal to offer.
    }
  }
  return undefined;
}

function check(action: string, params: readonly (string | null)[], used: string[]): Set<string> {
  const isName = (it: unknown) => it === null || (typeof it === "string" && it !== "");
  if (!Array.isArray(params) || !params.every(isName)) {
    throw new BadInput("`params` must be a list of names, with null for one that is left out");
  }
  const given: string[] = params.filter((it) => it !== null);
  const names = new Set(given.map((it) => it.replace(/^\.\.\./, "")));
  if (names.size < given.length || params.slice(0, -1).some((it) => it?.startsWith("..."))) {
    throw new BadInput(`the \`params\` of ${action} must differ, and only the last can be "..."`);
  }
  const unknown = used.find((name) => !names.has(name));
  if (unknown === undefined || names.has(BY_KEYS)) return names;
  throw new BadInput(
    `a template of ${action} uses {${unknown}}, but its \`params\` are ${JSON.stringify(params)}`,
  );
}

/** Gives the function that names each call's arguments. `used` are the names in templates. */
export function binder(
  action: string,
  params: readonly (string | null)[] | undefined,
  used: string[],
): (args: unknown[]) => Bound {
  const declared = params && check(action, params, used);
  const needed = used.find((name) => !FALLBACK.test(name));
  return (args) => {
    let count = args.length;
    while (count > 0 && args[count - 1] === undefined) count--;
    const names = params ?? (count === 1 && isPlain(args[0]) ? [BY_KEYS] : []);
    if (needed !== undefined && !params && count > 0 && names.length === 0) {
      // It would have no subject, so that no erasure would reach its values.
      throw new BadInput(
        `a template of ${action} uses {${needed}}, but it was not called with one plain object; ` +
          "name its parameters with `params`",
      );
    }
    const named: Named = [];
    const add = (name: unknown, value: unknown) => {
      if (value !== undefined && !isSignal(value)) named.push(name, value);
    };
    for (let at = 0; at < Math.max(count, names.length); at++) {
      const [name, value] = [names[at], args[at]];
      if (name === null) continue;
      if (name?.startsWith("...")) {
        add(name.slice(3), args.slice(at));
        break;
      }
      if (name !== BY_KEYS) add(name ?? `arg${at}`, value);
      else if (!isPlain(value)) add(`arg${at}`, value);
      else {
        const keys = members(value);
        for (let index = 0; index < keys.length; index += 2) {
          const key = keys[index] as string;
          const isTaken = declared?.has(key) || (count > names.length && FALLBACK.test(key));
          add(isTaken ? `**${key}` : key, keys[index + 1]);
        }
      }
    }
    return { named, signal: signalOf(args) };
  };
}
