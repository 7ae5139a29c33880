/** The Vercel AI SDK. Its callbacks cannot stop a tool, so they only watch; `execute` is guarded. */

import { kindOf } from "../call.js";
import { requireObject } from "../convert.js";
import { Recent } from "../requests.js";
import {
  type Adapter,
  Attempt,
  argumentsOf,
  denied,
  type Foreign,
  failed,
  isAsyncIterable,
  type Run,
  returned,
  type ToolCall,
} from "./pairing.js";
import { bare, changed, standIn } from "./patching.js";
import { type Asked, record, UNFINISHED } from "./replies.js";

/** The SDK does not say who answered. */
const APPROVER = "ai-sdk-approval";

/** The run that each list of messages was given to a tool by. */
const runs = new WeakMap<object, Run>();

const runOf = ({ callId }: Foreign): Run => ({ session: callId, trace: callId });

function described({ toolCallId, toolName, input }: Foreign): ToolCall {
  return { id: toolCallId, name: toolName, args: argumentsOf(input) };
}

/** The answers that the last message gives to requests for approval, and has no result for. */
function answers(messages: Foreign[] = []): { call: Foreign; answer: Foreign }[] {
  const last: Foreign[] = messages.at(-1)?.role === "tool" ? messages.at(-1).content : [];
  const given = last.filter((it) => it.type === "tool-approval-response");
  if (given.length === 0) return [];
  const parts = messages.flatMap((it) => it.content);
  const find = (type: string, key: string, id: string) =>
    parts.findLast((it) => it.type === type && it[key] === id);
  return given.flatMap((answer) => {
    const id = find("tool-approval-request", "approvalId", answer.approvalId)?.toolCallId;
    const call = find("tool-call", "toolCallId", id);
    const result = last.find((it) => it.type === "tool-result" && it.toolCallId === id);
    return call && (!result || result.output?.type === "execution-denied") ? { call, answer } : [];
  });
}

function guard(adapter: Adapter, name: string, tool: Foreign): Foreign {
  if (typeof tool?.execute !== "function") return tool;
  const work = bare(tool.execute);
  const attemptAt = (input: unknown, { toolCallId: id, messages, abortSignal }: Foreign = {}) => {
    const isApproved = answers(messages).some(
      (it) => it.call.toolCallId === id && it.answer.approved,
    );
    const approvals = isApproved ? { [APPROVER]: true } : undefined;
    const [asked, about] = [
      { id, name, args: argumentsOf(input) },
      { work, approvals },
    ];
    return new Attempt(adapter, runs.get(messages) ?? {}, asked, { ...about, signal: abortSignal });
  };
  // The SDK treats a tool that returns an iterable differently, so the wrapper is of its kind.
  const kinds: Record<string, (input: unknown, options: unknown) => unknown> = {
    AsyncFunction: (input, options) =>
      attemptAt(input, options).run(() => work.call(tool, input, options)),
    async *AsyncGeneratorFunction(input, options) {
      const attempt = attemptAt(input, options);
      await attempt.begin();
      return yield* attempt.follow(await attempt.step(() => work.call(tool, input, options)));
    },
  };
  const plain = (input: unknown, options: unknown) => {
    const attempt = attemptAt(input, options);
    attempt.beginSync();
    let result: unknown;
    try {
      result = attempt.inside(() => work.call(tool, input, options));
    } catch (error) {
      result = Promise.reject(error);
    }
    return isAsyncIterable(result) ? attempt.follow(result) : attempt.perform(() => result);
  };
  return changed(tool, { execute: standIn(work, kinds[String(kindOf(work))] ?? plain) });
}

function guardTools(adapter: Adapter, options: Foreign): Foreign {
  if (!options?.tools) return options;
  const tools = Object.entries(options.tools).map(([name, it]) => [name, guard(adapter, name, it)]);
  return { ...options, tools: Object.fromEntries(tools) };
}

function toolCalls(content: Foreign[]): Asked[] {
  const ends = content.filter((it) => it.type === "tool-result" || it.type === "tool-error");
  return content
    .filter((it) => it.type === "tool-call")
    .map((call) => {
      if (!call.providerExecuted) return described(call);
      const end = ends.findLast((it) => it.toolCallId === call.toolCallId);
      const ending = end?.type === "tool-error" ? failed(end.error) : returned(end?.output);
      return { ...described(call), ending: end ? ending : UNFINISHED };
    });
}

export function wrapAiOptions(options: Foreign, adapter: Adapter): Foreign {
  requireObject(options, "the options of `generateText`, `streamText` or an agent");
  const wrapped = { ...guardTools(adapter, options) };
  const watch = (name: string, alias: string, watcher: (event: Foreign) => unknown) => {
    const given = options[name] ?? options[alias];
    const theirs = given ? bare(given) : () => {};
    wrapped[name] = standIn(theirs, async (event: Foreign) => {
      await watcher(event);
      await theirs(event);
    });
  };
  const deny = (event: Foreign, call: Foreign, reason: unknown) => {
    const about = {
      work: options.tools?.[call.toolName]?.execute,
      approvals: { [APPROVER]: false },
    };
    const work = about.work && bare(about.work);
    return new Attempt(adapter, runOf(event), described(call), { ...about, work }).end(
      denied(reason),
    );
  };
  const prompts = new Recent<string, unknown>(1000);

  watch("onStart", "experimental_onStart", async (event) => {
    for (const { call, answer } of answers(event.messages)) {
      if (!answer.approved) await deny(event, call, answer.reason);
    }
  });
  watch("onToolExecutionStart", "experimental_onToolCallStart", (event) => {
    runs.set(event.messages, runOf(event));
  });
  watch("onLanguageModelCallStart", "experimental_onLanguageModelCallStart", (event) => {
    prompts.set(event.callId, { instructions: event.instructions, messages: event.messages });
  });
  watch("onLanguageModelCallEnd", "experimental_onLanguageModelCallEnd", (event) => {
    const { modelId: model, content, responseId: id, usage } = event;
    const call = { model, prompt: prompts.take(event.callId), response: { content }, id, usage };
    return record(adapter, runOf(event), call, toolCalls(content));
  });
  watch("onStepEnd", "onStepFinish", async (event) => {
    for (const { type, approved, toolCall, reason } of event.content) {
      if (type === "tool-approval-response" && !approved) await deny(event, toolCall, reason);
    }
  });
  // Each of these may bring tools of its own.
  for (const name of ["prepareCall", "prepareStep"].filter((it) => options[it])) {
    const prepare = bare(options[name]);
    wrapped[name] = standIn(prepare, async (it: unknown) => guardTools(adapter, await prepare(it)));
  }
  return wrapped;
}
