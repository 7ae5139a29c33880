/** The clients' own tool runners: Anthropic's `toolRunner` and OpenAI's `runTools`. */

import { type Adapter, Attempt, argumentsOf, type Foreign, refusalText } from "./pairing.js";
import { type Around, around, changed } from "./patching.js";

const copies = new WeakMap<object, Foreign>();

export function guardAnthropic(messages: Foreign, adapter: Adapter): void {
  const guard = (given: Foreign) => {
    if (typeof given?.run !== "function") return given;
    const tool = copies.get(given) ?? given;
    const run = (...args: Foreign[]) => {
      // A tool gets its input and a context. A toolset, which has no name, gets a context and a call.
      const [input, use, signal] =
        "name" in tool
          ? [args[0], args[1]?.toolUse, args[1]?.signal]
          : [args[1].input, args[1], args[0]?.signal];
      const asked = { id: use?.id, name: tool.name ?? use.name, args: argumentsOf(input) };
      const attempt = new Attempt(adapter, {}, asked, { work: tool.run, signal });
      return attempt.run(() => tool.run(...args));
    };
    // A tool may be an instance with private members, so its other methods must see it as `this`.
    const copy = new Proxy(changed(tool, {}), {
      get(_, key) {
        const member = tool[key];
        if (key === "run") return run;
        return typeof member === "function" && key !== "constructor" ? member.bind(tool) : member;
      },
    });
    copies.set(copy, tool);
    return copy;
  };
  const guarded = (params: Foreign) =>
    params?.tools ? { ...params, tools: params.tools.map(guard) } : params;

  const guardRunner: Around = (original, [params, ...rest]) => {
    const runner = original(guarded(params), ...rest);
    around(runner, "setMessagesParams", (set, [given]) =>
      set(typeof given === "function" ? (old: unknown) => guarded(given(old)) : guarded(given)),
    );
    if (runner.addTools) around(runner, "addTools", (add, tools) => add(...tools.map(guard)));
    return runner;
  };
  const guardThread: Around = (original, [params, ...rest]) => {
    const thread = original(guarded(params), ...rest);
    around(thread, "update", (update, [given, ...more]) => update(guarded(given), ...more));
    around(thread, "toolRunner", guardRunner);
    around(thread, "fork", guardThread);
    return thread;
  };
  around(messages, "toolRunner", guardRunner);
  if (messages.thread) around(messages, "thread", guardThread);
}

export function guardOpenAI(completions: Foreign, adapter: Adapter): void {
  around(completions, "runTools", (original, [params, ...rest]) => {
    const taken = new WeakSet<object>();
    // The runner does not say which call it is running, but it has just added the message.
    const idOf = (runner: Foreign, name: string, text: string) => {
      const { tool_calls } = runner.messages.findLast((it: Foreign) => it.tool_calls?.length);
      const call = tool_calls.find(
        (it: Foreign) =>
          !taken.has(it) && it.function?.name === name && it.function.arguments === text,
      );
      if (call) taken.add(call);
      return call?.id;
    };

    const guard = (owner: Foreign, name: string, work: Foreign, parse: Foreign) => ({
      parse: parse && (async (text: string) => [text, await parse.call(owner, text)]),
      function: (given: Foreign, runner: Foreign, ...more: unknown[]) => {
        const [text, input] = parse ? given : [given, given];
        const asked = { id: idOf(runner, name, text), name, args: argumentsOf(input) };
        // Anything thrown ends the run, so a refusal is the call's result.
        return new Attempt(adapter, {}, asked, { work, signal: runner.controller.signal })
          .run(() => work.call(owner, input, runner, ...more))
          .catch(refusalText);
      },
    });

    const tools = params.tools.map((tool: Foreign) => {
      const about = tool.function;
      if (tool.$callback) {
        const own = guard(about, about.name, tool.$callback, tool.$parseRaw);
        const described = { description: about.description || "", strict: true };
        return { type: "function", function: { ...about, ...described, ...own } };
      }
      if (typeof about?.function !== "function") return tool;
      const name = about.name || about.function.name;
      const own = guard(about, name, about.function, about.parse);
      return changed(tool, { function: changed(about, { name, ...own }) });
    });
    return original({ ...params, tools }, ...rest);
  });
}
