/** Models' replies as their APIs spell them: whole or streamed, and the tool calls in them. */

import type { ModelCall } from "../options.js";
import { Recent } from "../requests.js";
import { isPlain } from "../values.js";
import {
  type Adapter,
  Attempt,
  argumentsOf,
  type Ending,
  ended,
  type Foreign,
  failed,
  type Run,
  returned,
  type ToolCall,
} from "./pairing.js";

/** A call in a reply. It has an `ending` if the provider ran it. */
export type Asked = ToolCall & { ending?: Ending };

export const UNFINISHED = ended("unknown", "Unfinished", "the reply did not say how it ended");

/** The ids of replies that a wrapped client recorded, so that a framework above it does not. */
export const recorded = new Recent<string, true>();

/** The items of the Responses API that the program runs, and not the provider. */
const LOCAL = /^(function|custom_tool|computer|local_shell|shell|apply_patch)_call$/;
const RESULTS = ["output", "outputs", "result", "results"];
const LABELS = ["id", "call_id", "type", "status", "error", "name", ...RESULTS];

/** The calls in a reply of the Messages, Chat Completions or Responses API. */
export function toolCalls(reply: Foreign): Asked[] {
  const chosen = (reply.choices ?? []).flatMap((it: Foreign) => it.message?.tool_calls ?? []);
  const inChoices = chosen.map(({ id, function: called, custom }: Foreign) => {
    const args = argumentsOf(called?.arguments ?? custom?.input);
    return { id, name: (called ?? custom)?.name ?? "", args };
  });
  return [...inBlocks(reply.content ?? []), ...inChoices, ...inItems(reply.output ?? [])];
}

export function* inBlocks(blocks: Foreign[]): Generator<Asked> {
  const results = new Map(blocks.map((it) => [it.tool_use_id, it]));
  for (const { type, id, name, input } of blocks) {
    if (type === "tool_use") yield { id, name, args: argumentsOf(input) };
    if (!type?.endsWith("_tool_use")) continue;
    const result = results.get(id);
    const isError = result?.is_error || result?.content?.type?.endsWith("_error");
    const ending = result ? (isError ? failed : returned)(result.content) : UNFINISHED;
    yield { id, name, args: argumentsOf(input), ending };
  }
}

export function* inItems(items: Foreign[]): Generator<Asked> {
  // A hosted shell's call looks like a local one, but its output is in the same reply.
  const outputs = items.filter((it) => it.type?.endsWith("_call_output"));
  const byCall = new Map(outputs.map((it) => [it.call_id, it]));
  for (const item of items.filter((it) => it.type?.endsWith("_call"))) {
    const rest = Object.entries(item).filter(([key, it]) => !LABELS.includes(key) && it != null);
    const call = {
      id: item.call_id ?? item.id,
      name: item.name ?? item.type.replace(/_call$/, ""),
      args: argumentsOf(
        item.arguments ?? item.action ?? item.operation ?? Object.fromEntries(rest),
      ),
    };
    const isLocal = LOCAL.test(item.type) || item.execution === "client";
    const end = byCall.get(call.id) ?? item;
    if (isLocal && end === item) yield call;
    else if (end.error || end.status === "failed") yield { ...call, ending: failed(end.error) };
    else if ((end.status ?? "completed") !== "completed") yield { ...call, ending: UNFINISHED };
    else yield { ...call, ending: returned(RESULTS.map((it) => end[it]).find((it) => it != null)) };
  }
}

/** A copy in which arguments are objects and not JSON text, so that `omit` reaches them. */
function plain(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(plain);
  if (!isPlain(value)) return value;
  const member = (key: string, it: unknown) =>
    key === "arguments" && typeof it === "string" ? argumentsOf(it) : plain(it);
  return Object.fromEntries(Object.entries(value).map(([key, it]) => [key, member(key, it)]));
}

/** Records a model call, and then the tool calls that its provider ran. */
export async function record(adapter: Adapter, run: Run, call: ModelCall, calls: Asked[]) {
  if (recorded.take(call.id as string)) return;
  const said = adapter.prompts && { prompt: plain(call.prompt), response: plain(call.response) };
  adapter.modelCall(run, { ...call, ...said, callIds: calls.flatMap((it) => it.id ?? []) });
  for (const asked of calls) {
    if (asked.ending) await new Attempt(adapter, run, asked, { isRemote: true }).end(asked.ending);
  }
}

/** Puts a streamed reply together from the text of its server-sent events. */
export class Assembly {
  reply: Foreign = {};
  isComplete = false;
  /** Whether a tool call has been completed since this was last cleared. */
  hasNewCall = false;
  #line = "";
  #data: string[] = [];
  readonly #blocks = new Map<number, Foreign>();

  feed(text: string): void {
    const parts = text.split("\n");
    const rest = parts.pop();
    for (const part of parts) {
      const line = (this.#line + part).trimEnd();
      this.#line = "";
      if (line.startsWith("data:")) this.#data.push(line.slice(5));
      if (line) continue;
      const data = this.#data.splice(0).join("\n").trim();
      if (data === "[DONE]") this.isComplete = true;
      else if (data) this.#event(JSON.parse(data));
    }
    this.#line += rest;
  }

  #event(event: Foreign): void {
    const [reply, block] = [this.reply, this.#blocks.get(event.index)];
    switch (event.type) {
      case "message_start":
        this.reply = { ...event.message, content: event.message.content ?? [] };
        break;
      case "content_block_start":
        this.#blocks.set(event.index, event.content_block);
        reply.content.push(event.content_block);
        break;
      case "content_block_delta":
        append(block, event.delta, ["text", "thinking"]);
        if (event.delta.partial_json) {
          block.arguments = (block.arguments ?? "") + event.delta.partial_json;
        }
        break;
      case "content_block_stop":
        if (block.arguments) block.input = argumentsOf(block.arguments);
        delete block.arguments;
        this.hasNewCall ||= block.type === "tool_use";
        break;
      case "message_delta":
        Object.assign(reply, event.delta, { usage: { ...reply.usage, ...event.usage } });
        break;
      case "message_stop":
        this.isComplete = true;
        break;
      case "response.created":
        this.reply = { ...event.response, output: [] };
        break;
      case "response.output_text.delta":
        reply.unfinished_text = (reply.unfinished_text ?? "") + event.delta;
        break;
      case "response.output_item.done":
        delete reply.unfinished_text;
        reply.output ??= [];
        reply.output.push(event.item);
        this.hasNewCall = true;
        break;
      case "response.completed":
      case "response.incomplete":
      case "response.failed": {
        const output = event.response.output?.length ? event.response.output : reply.output;
        this.reply = { ...event.response, output };
        this.isComplete = true;
        break;
      }
      default:
        if (event.choices) this.#chunk(event);
    }
  }

  #chunk(chunk: Foreign): void {
    for (const key of ["id", "model", "usage"]) if (chunk[key]) this.reply[key] = chunk[key];
    for (const { index, delta, finish_reason } of chunk.choices) {
      const choice = at(this.reply, "choices", index);
      choice.message ??= {};
      append(choice.message, delta, ["content", "refusal"]);
      for (const fragment of delta?.tool_calls ?? []) {
        const call = at(choice.message, "tool_calls", fragment.index);
        call.id ||= fragment.id;
        for (const kind of ["function", "custom"].filter((it) => fragment[it])) {
          call[kind] ??= {};
          append(call[kind], fragment[kind], ["name", "arguments", "input"]);
        }
      }
      choice.finish_reason ||= finish_reason;
      this.hasNewCall ||= Boolean(finish_reason);
    }
  }
}

function append(owner: Foreign, delta: Foreign, keys: string[]): void {
  for (const key of keys) if (delta?.[key]) owner[key] = (owner[key] ?? "") + delta[key];
}

function at(owner: Foreign, key: string, index = 0): Foreign {
  owner[key] ??= [];
  const found = owner[key].find((it: Foreign) => it.index === index);
  return found ?? owner[key][owner[key].push({ index }) - 1];
}
