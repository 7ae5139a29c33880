/** Hearing of commits without blocking the event loop, and flushing when the thread ends. */

import { type Fault, unwritten, warn } from "./errors.js";
import { native } from "./native.js";

/** An intent's sequence number and id; `null` if the call runs unrecorded. */
export type Entered = [seq: number, id: string] | null;
type Listener = (fault: Fault | null, entry: Entered) => void;

const listeners = new Map<number, Listener>();
let tickets = 0;
let exiting = false;

/** What has to be recorded if the thread ends first. */
export const atExit = new Set<() => void>();

export function newTicket(): number {
  return ++tickets;
}

/** Says who hears the result for `ticket`. Without anybody, a failure is a warning. */
export function listen(ticket: number, listener: Listener): void {
  listeners.set(ticket, listener);
}

native.connect(() => {
  const landed: [number, Fault | null, Entered][] = JSON.parse(native.take());
  for (const [ticket, fault, entry] of landed) {
    const listener = listeners.get(ticket) ?? warn;
    listeners.delete(ticket);
    listener(fault, entry);
  }
});

/** Once the thread is exiting there is no later chance, so each write is flushed by itself. */
export function flushIfExiting(): void {
  if (!exiting) return;
  // Warnings are printed on a later tick, which will not come.
  for (const fault of JSON.parse(native.finish())) console.error(`actum: ${unwritten(fault)}`);
}

process.on("exit", () => {
  for (const end of [...atExit].reverse()) end();
  exiting = true;
  flushIfExiting();
});
