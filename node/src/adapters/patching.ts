/** Finding a framework, and putting functions around its own. */

import { existsSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { BadInput } from "../errors.js";
import type { Foreign } from "./pairing.js";

/** Stands in for a method. `original` is bound to `self`. */
export type Around = (original: Foreign, args: Foreign[], self: Foreign) => unknown;

/** The folder of `name`'s entry file, as the program would find it, directly or through `users`. */
export function locate(name: string, users: string[]): string {
  const script = process.argv[1];
  const starts = script && existsSync(script) ? [realpathSync(script)] : [];
  for (const start of [...starts, join(process.cwd(), "index.js"), __filename]) {
    for (const chain of [...users.map((it) => [it, name]), [name]]) {
      try {
        return dirname(chain.reduce((from, it) => createRequire(from).resolve(it), start));
      } catch {
        // It is not installed there.
      }
    }
  }
  throw new BadInput(`${name} cannot be found; install ${users[0]} beside the program`);
}

export function unsupported(what: string): BadInput {
  return new BadInput(
    `this release of the framework has no \`${what}\`; use one that Actum was tested with`,
  );
}

export function load(file: string): Foreign {
  if (!existsSync(file)) throw unsupported(file);
  if (!(process.features as Foreign).require_module) {
    throw new BadInput("`instrument` needs Node 20.19, 22.12 or later");
  }
  return require(file);
}

const originals = new WeakMap<object, Foreign>();

/** The function beneath one of ours, so that wrapping twice records once. */
export function bare(work: Foreign): Foreign {
  return originals.get(work) ?? work;
}

export function standIn<F extends object>(original: Foreign, replacement: F): F {
  originals.set(replacement, original);
  return replacement;
}

/** Replaces a method in place, and with it any earlier replacement. */
export function around(owner: Foreign, key: string, wrapper: Around): void {
  if (typeof owner?.[key] !== "function") throw unsupported(key);
  const original = bare(owner[key]);
  const value = standIn(original, function (this: unknown, ...args: unknown[]) {
    return wrapper(original.bind(this), args, this);
  });
  const enumerable = Object.prototype.propertyIsEnumerable.call(owner, key);
  Object.defineProperty(owner, key, { value, enumerable, writable: true, configurable: true });
}

/** The user's objects may be shared with runs that are not recorded, so these are copied. */
export function changed(original: object, members: object): Foreign {
  return Object.assign(Object.create(Object.getPrototypeOf(original)), original, members);
}

/** From `instrument(...)`. */
export interface Instrumentation {
  /** Stops recording the framework. */
  undo(): void;
}

/** A framework's patches stay once made, and do nothing while no adapter is in the slot. */
export class Slot<T> {
  adapter: T | undefined;
  #isInstalled = false;

  constructor(private readonly install: () => void) {}

  fill(adapter: T): Instrumentation {
    if (!this.#isInstalled) this.install();
    this.#isInstalled = true;
    this.adapter = adapter;
    return {
      undo: () => {
        if (this.adapter === adapter) this.adapter = undefined;
      },
    };
  }
}
