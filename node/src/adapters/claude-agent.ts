/** The Claude Agent SDK, whose tools run in another process and are announced by hooks. */

import { isDeepStrictEqual } from "node:util";
import { requireObject } from "../convert.js";
import { Recent } from "../requests.js";
import {
  type Adapter,
  Attempt,
  argumentsOf,
  denied,
  ended,
  type Foreign,
  failed,
  refusalText,
  returned,
} from "./pairing.js";
import { bare, standIn } from "./patching.js";

/** The SDK does not say who answered. `actum hook` uses the same name. */
const APPROVER = "claude-code-permissions";
const REWRITTEN =
  "its input was changed before it ran; the decision that resumes it has the new input";

const STOPPED = ended("unknown", "Interrupted", "its agent stopped");

const ours = new WeakSet<object>();

export function wrapClaudeOptions(options: Foreign, adapter: Adapter): Foreign {
  requireObject(options, "the options of `query`");
  const own = new Hooks(adapter, options.mcpServers ?? {});
  const hooks: Record<string, Foreign[]> = {};
  for (const [event, matchers] of Object.entries<Foreign>(options.hooks ?? {})) {
    hooks[event] = (matchers ?? []).filter((it: object) => !ours.has(it));
  }
  const add = (event: string, hook: (event: Foreign) => Promise<unknown>, more?: object) => {
    const matcher = { hooks: [async (it: Foreign) => (await hook.call(own, it)) ?? {}], ...more };
    ours.add(matcher);
    hooks[event] = [...(hooks[event] ?? []), matcher];
  };
  add("PreToolUse", own.before, { onFailure: "block" });
  add("PostToolUse", own.after);
  add("PostToolUseFailure", own.after);
  add("PostToolBatch", own.resolved);
  add("Interrupt", own.stopped);
  add("SubagentStop", own.stopped);

  // This kills Claude Code, which then fires no hook.
  options.abortController?.signal.addEventListener("abort", () => own.killed(), { once: true });

  const ask = options.canUseTool && bare(options.canUseTool);
  const canUseTool = async (name: string, input: unknown, context: Foreign) =>
    await own.answered(await ask(name, input, context), input, context.toolUseID);
  return { ...options, hooks, ...(ask && { canUseTool: standIn(ask, canUseTool) }) };
}

class Hooks {
  /** Each call's latest attempt, and the event that announced it, until it is resolved. */
  readonly #calls = new Recent<string, { attempt: Attempt; event: Foreign }>();

  constructor(
    private readonly adapter: Adapter,
    private readonly servers: Record<string, Foreign>,
  ) {}

  async before(event: Foreign): Promise<unknown> {
    const reason = await this.#attempt(event).announce().catch(refusalText);
    // With no verdict, the user's own permissions still apply.
    if (!reason) return undefined;
    const verdict = { permissionDecision: "deny", permissionDecisionReason: reason };
    return { hookSpecificOutput: { hookEventName: "PreToolUse", ...verdict } };
  }

  async answered(answer: Foreign, input: unknown, id: string): Promise<unknown> {
    const announced = this.#calls.get(id)?.attempt;
    if (!announced || !answer) return answer;
    if (answer.behavior !== "allow") {
      announced.answered(APPROVER, false);
      await announced.end(denied(answer.message));
      return answer;
    }
    const attempt = await this.#rewritten(id, answer.updatedInput ?? input);
    attempt.answered(APPROVER, true);
    const message = attempt !== announced && (await attempt.announce().catch(refusalText));
    return message ? { behavior: "deny", message } : answer;
  }

  async after(event: Foreign): Promise<void> {
    let attempt = this.#calls.get(event.tool_use_id)?.attempt ?? this.#attempt(event);
    if (!attempt.isEnded) attempt = await this.#rewritten(event.tool_use_id, event.tool_input);
    if (event.hook_event_name === "PostToolUse") await attempt.end(returned(event.tool_response));
    else if (event.is_interrupt) await attempt.end(ended("unknown", "Interrupted", event.error));
    else await attempt.end(attempt.hidden ?? failed(event.error));
  }

  /** The results have gone to the model. A call of which nothing said that it ran was denied. */
  async resolved(event: Foreign): Promise<void> {
    for (const call of event.tool_calls) {
      const known = this.#calls.get(call.tool_use_id);
      const attempt = known?.attempt ?? this.#attempt({ ...event, ...call });
      this.#calls.delete(call.tool_use_id);
      const response = call.tool_response;
      const said = typeof response === "string" ? response : "";
      if (!known && said.startsWith("<tool_use_error>")) {
        await attempt.end(ended("failed", "InvalidCall", response));
      } else if (!known) {
        await attempt.end(ended("unknown", "Unannounced", response));
      } else if (!said || /cancel|interrupt|abort/i.test(said)) {
        await attempt.end(ended("unknown", "Interrupted", response));
      } else {
        attempt.answered(APPROVER, false);
        await attempt.end(denied(response));
      }
    }
  }

  async stopped({ hook_event_name, session_id, agent_id }: Foreign): Promise<void> {
    for (const { attempt, event } of [...this.#calls.values()]) {
      const isStopped = hook_event_name === "Interrupt" || event.agent_id === agent_id;
      if (isStopped && event.session_id === session_id) await attempt.end(STOPPED);
    }
  }

  async killed(): Promise<void> {
    await Promise.all([...this.#calls.values()].map((it) => it.attempt.end(STOPPED)));
  }

  #attempt(event: Foreign, resumes?: number): Attempt {
    const { tool_use_id: id, tool_name: name, tool_input, session_id: session } = event;
    const asked = { id, name, args: argumentsOf(tool_input ?? {}) };
    const about = { work: this.#handler(name), resumes };
    const attempt = new Attempt(this.adapter, { session }, asked, about);
    this.#calls.set(id, { attempt, event });
    return attempt;
  }

  /** The function behind an in-process tool. */
  #handler(name: string): object | undefined {
    for (const [server, config] of Object.entries(this.servers)) {
      const prefix = `mcp__${server}__`;
      const tools = name.startsWith(prefix) ? config.instance?._registeredTools : undefined;
      const handler = tools?.[name.slice(prefix.length)]?.handler;
      if (handler) return handler;
    }
    return undefined;
  }

  /** The attempt that has the input which really runs. */
  async #rewritten(id: string, input: unknown): Promise<Attempt> {
    const { attempt, event } = this.#calls.get(id) as { attempt: Attempt; event: Foreign };
    if (isDeepStrictEqual(input, attempt.asked.args)) return attempt;
    await attempt.end(ended("paused", "InputRewritten", REWRITTEN));
    return this.#attempt({ ...event, tool_input: input }, attempt.seq);
  }
}
