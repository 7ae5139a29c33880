/** Who acts, in which session, and inside which calls. It follows asynchronous work. */

import { AsyncLocalStorage } from "node:async_hooks";
import type { Handle } from "./native.js";
import type { Ref } from "./options.js";

/** An open stream. Two logs on one stream have the same `place`. */
export interface Stream {
  readonly handle: Handle;
  readonly place: string;
}

/** What a scope passes on to those inside it. */
export interface Actors {
  readonly agent?: string;
  readonly session?: string;
  readonly onBehalfOf?: string;
  readonly subject?: string;
  readonly trace?: string;
  readonly span?: string;
}

/** What applies to one draft alone. */
export interface Circumstances {
  readonly parent?: Ref;
  readonly claimedTime?: number;
  readonly recorded?: "afterwards";
}

export interface Scope {
  readonly actors: Actors;
  /** The nearest session. Its id would not do, as two may be given the same. */
  readonly session?: object;
  /** The id of the innermost running call in each stream. */
  readonly parents: readonly (readonly [place: string, id: string])[];
}

export const storage = new AsyncLocalStorage<Scope>();
const OUTERMOST: Scope = { actors: {}, parents: [] };

export function current(): Scope {
  return storage.getStore() ?? OUTERMOST;
}

/** A scope that takes from `outer` whatever `actors` leaves unsaid. */
export function inner(outer: Scope, actors: Actors): Scope {
  const said = Object.entries(actors).filter(([, name]) => name !== undefined);
  return { ...outer, actors: { ...outer.actors, ...Object.fromEntries(said) } };
}

/** The scope inside a call, which has no `id` if it runs unrecorded. */
export function ofCall(outer: Scope, { place }: Stream, id: string | undefined): Scope {
  const parents = outer.parents.filter(([at]) => at !== place);
  if (id !== undefined) parents.push([place, id]);
  return { actors: outer.actors, session: outer.session, parents };
}

/** The scope of a draft, as JSON. A trace or parent that the caller named comes first. */
export function forDraft(scope: Scope, { place }: Stream, own?: Circumstances): string {
  const parent = own?.parent ?? scope.parents.find(([at]) => at === place)?.[1];
  const traced = scope.actors.trace === undefined ? currentSpan() : undefined;
  if (!own && !traced && parent === undefined) return JSON.stringify(scope.actors);
  return JSON.stringify({ ...scope.actors, ...traced, ...own, parent });
}

/** Where `@opentelemetry/api` keeps its state, so that each copy of it finds the same. */
const OTEL = Symbol.for("opentelemetry.js.api.1");
const OTEL_SPAN = Symbol.for("OpenTelemetry Context Key SPAN");

interface OpenTelemetry {
  context?: {
    active(): {
      getValue(key: symbol): { spanContext(): { traceId: string; spanId: string } } | undefined;
    };
  };
}

export function currentSpan(): Actors | undefined {
  const api = (globalThis as { [OTEL]?: OpenTelemetry })[OTEL];
  const span = api?.context?.active().getValue(OTEL_SPAN)?.spanContext();
  return span && /[^0]/.test(span.traceId) ? { trace: span.traceId, span: span.spanId } : undefined;
}

/** `job`, to run in the present session and call wherever it is called, as from a queue. */
export function bind<This, Args extends unknown[], Result>(
  job: (this: This, ...args: Args) => Result,
): (this: This, ...args: Args) => Result {
  const scope = current();
  return function (...args) {
    return storage.run(scope, () => job.apply(this, args));
  };
}
