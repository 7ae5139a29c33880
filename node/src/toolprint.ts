/**
 * The toolprint protocol (`tp/0.1`): one receipt for a call, signed by the agent and the tool.
 *
 * Values are whatever `JSON.stringify` takes, and a key is 32 bytes. A receipt or an envelope may
 * also be given as JSON text.
 */

import { document, json, micros, only, path } from "./convert.js";
import { BadInput, Rejected } from "./errors.js";
import { native } from "./native.js";
import type { Path } from "./options.js";
import type { Envelope, Value } from "./results.js";

export { type Envelope, Rejected };

export const PROTOCOL_VERSION = "tp/0.1";
export const PAYLOAD_TYPE = "application/vnd.agent-toolprint+json";

/** Its members are named as the protocol has them. */
export interface Receipt {
  v: string;
  id: string;
  parent?: string;
  ts: string;
  agent: { did: string; key_id: string };
  tool: { did: string; key_id: string };
  call: { name: string; args_hash: string };
  result: { status: "ok" | "error"; response_hash: string };
  nonce: string;
}

/** One call, as one of its parties saw it. */
export interface Exchange {
  name: string;
  args: unknown;
  /** Its result, or its error. */
  response: unknown;
  failed?: boolean;
}

/** Gives the public key that a DID called by a key id at a time, if there was one. */
export type Resolver = (did: string, keyId: string, time: Date) => Resolved | Promise<Resolved>;
type Resolved = Uint8Array | null | undefined;

export interface Checks {
  /** Without one, each key is read from its DID. */
  resolver?: Resolver;
  /** How many seconds from `now` the receipt may be dated: a day by default, or `false` for any. */
  window?: number | false;
  now?: Date;
  args?: unknown;
  response?: unknown;
}

/** It is `ok` if two different keys signed `receipt`. Compare its DIDs with those you expect. */
export type Result = { ok: true; receipt: Receipt } | { ok: false; reason: string; error: string };

function ask(request: object): Value {
  return JSON.parse(native.toolprint(JSON.stringify(request)));
}

function raw(key: Uint8Array): number[] {
  if (ArrayBuffer.isView(key) && key.byteLength === 32 && key.length === 32) return [...key];
  throw new BadInput("an Ed25519 key is 32 bytes");
}

function seen(exchange: Exchange): unknown[] {
  const { name, args, response, failed } = only(exchange, ["name", "args", "response", "failed"]);
  return [name, json(args), json(response ?? null), failed ?? false];
}

/** The RFC 8785 form of a value. */
export function canonical(value: unknown): string {
  return ask({ canonical: json(value) });
}

/** That form in UTF-8. */
export function canonicalBytes(value: unknown): Uint8Array {
  return new TextEncoder().encode(canonical(value));
}

/** `sha256:` and the hash of that form. It is unsalted, so a guess can be confirmed. */
export function sha256Hash(value: unknown): string {
  return ask({ hash: json(value) });
}

/** A new private key. With `file`, it is also kept in a new file that only you can read. */
export function createKey(file?: Path): Uint8Array {
  return Uint8Array.from(ask({ createKey: path(file) ?? null }));
}

/** The private key in a file: 64 hexadecimal digits, or the 32 bytes themselves. */
export function readKey(file: Path): Uint8Array {
  return Uint8Array.from(ask({ readKey: path(file) ?? null }));
}

/** The public half of a private key. */
export function publicKey(key: Uint8Array): Uint8Array {
  return Uint8Array.from(ask({ publicKey: raw(key) }));
}

/** The `did:key` of a private key. */
export function did(key: Uint8Array): string {
  return didKeyFromEd25519Pubkey(publicKey(key));
}

/** The `did:key` of a public key. */
export function didKeyFromEd25519Pubkey(publicKey: Uint8Array): string {
  return ask({ didKey: raw(publicKey) });
}

/** The public key in a `did:key`. */
export function parseDidKey(did: string): Uint8Array {
  return Uint8Array.from(ask({ parseDidKey: did }));
}

/** The agent's step: signs a new receipt for a call to the tool whose DID is `tool`. */
export function offer(
  key: Uint8Array,
  tool: string,
  exchange: Exchange,
  options: { parent?: string } = {},
): Envelope {
  return ask({
    offer: { seen: seen(exchange), key: raw(key), tool, ...only(options, ["parent"]) },
  });
}

/** The tool's step: signs `offer` only if it is of exactly this call, and from `agent`. */
export function countersign(
  key: Uint8Array,
  offer: Envelope | string,
  exchange: Exchange,
  options: { agent?: string } = {},
): Envelope {
  const request = { seen: seen(exchange), key: raw(key), offer: document(offer) };
  return ask({ countersign: { ...request, ...only(options, ["agent"]) } });
}

/** The agent's last step: `reply`, if it is `offer` with the tool's good signature. */
export function accept(offer: Envelope | string, reply: Envelope | string): Envelope {
  return ask({ accept: [document(offer), document(reply)] });
}

/** Signs a receipt that is already written. */
export function signAgent(receipt: Receipt | string, key: Uint8Array): Envelope {
  return ask({ signAgent: [document(receipt), raw(key)] });
}

/** Adds the tool's signature, checking only the receipt's form. Prefer `countersign`. */
export function countersignTool(envelope: Envelope | string, key: Uint8Array): Envelope {
  return ask({ countersignTool: [document(envelope), raw(key)] });
}

/** The receipt inside, whoever may have written it. */
export function unverifiedReceipt(envelope: Envelope | string): Receipt {
  return ask({ receipt: document(envelope) });
}

/** Whether the receipt `child` names `parent`. This says nothing of their signatures. */
export function chain(parent: Receipt | string, child: Receipt | string): boolean {
  return ask({ chain: [document(parent), document(child)] });
}

/** Checks an envelope's form, time and signatures, and any values given. */
export async function verify(envelope: Envelope | string, checks: Checks = {}): Promise<Result> {
  only(checks, ["resolver", "window", "now", "args", "response"]);
  const { resolver, window = 86_400, now } = checks;
  if (window !== false && !(Number.isFinite(window) && window >= 0)) {
    throw new BadInput("`window` must be a number of seconds, or false");
  }
  const given = {
    window: window === false ? null : [now ? micros(now) : null, Math.round(window * 1e6)],
    args: "args" in checks ? json(checks.args) : null,
    response: "response" in checks ? json(checks.response ?? null) : null,
  };
  let text = "";
  const check = (keys?: unknown[]): Result => {
    try {
      text ||= document(envelope);
      return { ok: true, receipt: ask({ verify: { envelope: text, keys, ...given } }) };
    } catch (error) {
      if (error instanceof Rejected)
        return { ok: false, reason: error.reason, error: error.message };
      throw error;
    }
  };
  if (!resolver) return check();
  // With no keys, it gets as far as the DIDs only if it is worth looking them up.
  const early = check([]);
  if (early.ok || early.reason !== "did") return early;
  const [{ agent, tool }, time] = [unverifiedReceipt(text), ask({ time: text })];
  const keys = [];
  for (const party of [agent, tool]) {
    const key = await resolver(party.did, party.key_id, new Date(time));
    if (key) keys.push([party.did, party.key_id, raw(key)]);
  }
  return check(keys);
}
