/**
 * The Anthropic and OpenAI clients.
 *
 * Model calls are read from the client's `fetch`, which every way of calling goes through: streamed,
 * raw, parsed or beta. The tool runners get copies of their tools.
 */

import { AsyncResource } from "node:async_hooks";
import { BadInput } from "../errors.js";
import { waiting } from "../requests.js";
import { current } from "../scope.js";
import { type Adapter, type Foreign, warnOf } from "./pairing.js";
import { around } from "./patching.js";
import { Assembly, record, recorded, toolCalls } from "./replies.js";
import { guardAnthropic, guardOpenAI } from "./runners.js";

const ENDPOINT = /^[^?]*\/(v1\/messages|chat\/completions|responses)(\?|$)/;

export function wrapClient(client: Foreign, adapter: Adapter): void {
  const isAnthropic = typeof client?.beta?.messages?.toolRunner === "function";
  if (isAnthropic) guardAnthropic(client.beta.messages, adapter);
  else if (client?.chat?.completions?.runTools) guardOpenAI(client.chat.completions, adapter);
  else throw new BadInput("`wrapClient` takes an Anthropic or OpenAI client");

  around(client, "fetch", async (original, [url, init]) => {
    const response: Response = await original(url, init);
    const isModelCall = init?.method?.toUpperCase() === "POST" && ENDPOINT.test(String(url));
    return isModelCall && response.ok && response.body ? tapped(adapter, init, response) : response;
  });
  around(client, "withOptions", (original, args) => {
    const copy = original(...args);
    wrapClient(copy, adapter);
    return copy;
  });
}

/** The ids of the calls whose results a request holds. */
function answered({ messages, input }: Foreign): string[] {
  const items: Foreign[] = [messages ?? input ?? []].flat();
  const parts = items.flatMap((it) => [it, it?.content].flat());
  return parts.flatMap((it) => it?.tool_use_id ?? it?.tool_call_id ?? it?.call_id ?? []);
}

/** One model call, recorded once its reply is read or closed. */
class Exchange {
  readonly #decoder = new TextDecoder();
  readonly #expected = new Set<string>();
  #text = "";
  #isOver = false;

  constructor(
    private readonly adapter: Adapter,
    private readonly body: unknown,
    private readonly assembly: Assembly | undefined,
  ) {}

  async feed(chunk: Uint8Array): Promise<void> {
    if (this.#isOver) return;
    const [text, { assembly }] = [this.#decoder.decode(chunk, { stream: true }), this];
    if (!assembly) {
      this.#text += text;
      return;
    }
    assembly.feed(text);
    // The program may run a call before the rest of the reply arrives.
    if (assembly.hasNewCall) this.#expect(assembly.reply);
    assembly.hasNewCall = false;
    if (assembly.isComplete) await this.end();
  }

  async end(isCutShort = false): Promise<void> {
    if (this.#isOver) return;
    this.#isOver = true;
    const reply = this.assembly?.reply ?? (isCutShort ? {} : JSON.parse(this.#text));
    const complete = this.assembly?.isComplete ?? !isCutShort;
    const request = typeof this.body === "string" ? JSON.parse(this.body) : {};
    for (const id of answered(request)) if (!this.#expected.has(id)) waiting.delete(id);
    if (complete) this.#expect(reply);

    const { system, instructions, messages, input } = request;
    const { id, usage, model = request.model, content, choices, output, unfinished_text } = reply;
    const prompt = { system, instructions, messages, input };
    const response = { content, choices, output, unfinished_text, stop_reason: reply.stop_reason };
    recorded.delete(id);
    const call = { model, prompt, response, id, usage, complete };
    await record(this.adapter, {}, call, toolCalls(reply));
    if (id) recorded.set(id, true);
  }

  #expect(reply: Foreign): void {
    for (const { id, name, args, ending } of toolCalls(reply)) {
      if (!id || ending || this.#expected.has(id)) continue;
      this.#expected.add(id);
      const { place } = this.adapter.stream();
      waiting.set(id, { place, session: current().actors.session, name, args });
    }
  }
}

/** The same response, whose bytes are seen as the program reads them. */
function tapped(adapter: Adapter, init: RequestInit, response: Response): Response {
  const isStreamed = response.headers.get("content-type")?.includes("text/event-stream");
  const exchange = new Exchange(adapter, init.body, isStreamed ? new Assembly() : undefined);
  // Whoever reads it, the call belongs to the session and trace that made it.
  const see = AsyncResource.bind((step: () => Promise<void>) => step().catch(warnOf));
  const cutShort = () => see(() => exchange.end(true));
  init.signal?.addEventListener("abort", cutShort, { once: true });

  const chunks = (response.body as Foreign)[Symbol.asyncIterator]();
  const source = {
    async pull(controller: ReadableStreamDefaultController) {
      const { done, value } = await chunks.next().catch(async (error: unknown) => {
        await cutShort();
        throw error;
      });
      await see(() => (done ? exchange.end() : exchange.feed(value)));
      if (done) controller.close();
      else controller.enqueue(value);
    },
    async cancel(reason: unknown) {
      await cutShort();
      // This waits for any read that is under way, which the caller should not have to.
      chunks.return(reason).catch(() => {});
    },
  };
  const copy = new Response(new ReadableStream(source, { highWaterMark: 0 }), response);
  const { url, redirected, type } = response;
  const kept = { url: { value: url }, redirected: { value: redirected }, type: { value: type } };
  return Object.defineProperties(copy, kept);
}
