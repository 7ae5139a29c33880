/** Anthropic's Messages API and OpenAI's two on loopback, answering from a script. */

import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import type { TestContext } from "node:test";

// biome-ignore lint/suspicious/noExplicitAny: the APIs' JSON
export type Json = any;

/** A turn is a list of Anthropic's content blocks. Any other item goes to the Responses API as it is. */
export const use = (id: string, name: string, input: object) => ({
  type: "tool_use",
  id,
  name,
  input,
});

const halves = (text: string) => [text.slice(0, 5), text.slice(5)];

function messages(id: string, model: string, content: Json[]): [Json, Json[]] {
  const stop_reason = content.some((it) => it.type === "tool_use") ? "tool_use" : "end_turn";
  const usage = { input_tokens: 1, output_tokens: 1 };
  const whole = { id, type: "message", role: "assistant", model, content, stop_reason, usage };
  const blocks = content.flatMap((block, index) => {
    const pieces = block.input && halves(JSON.stringify(block.input));
    const [empty, deltas] = pieces
      ? [
          { input: {} },
          pieces.map((it: string) => ({ type: "input_json_delta", partial_json: it })),
        ]
      : block.text
        ? [{ text: "" }, [{ type: "text_delta", text: block.text }]]
        : [{}, []];
    return [
      { type: "content_block_start", index, content_block: { ...block, ...empty } },
      ...deltas.map((delta: Json) => ({ type: "content_block_delta", index, delta })),
      { type: "content_block_stop", index },
    ];
  });
  const start = { type: "message_start", message: { ...whole, content: [], stop_reason: null } };
  const end = { type: "message_delta", delta: { stop_reason, stop_sequence: null }, usage };
  return [whole, [start, ...blocks, end, { type: "message_stop" }]];
}

function chat(id: string, model: string, content: Json[]): [Json, Json[]] {
  const calls = content
    .filter((it) => it.input)
    .map(({ id, name, input }) => {
      return { id, type: "function", function: { name, arguments: JSON.stringify(input) } };
    });
  const finish_reason = calls.length ? "tool_calls" : "stop";
  const said = { role: "assistant", content: content[0].text ?? null };
  const message = { ...said, tool_calls: calls.length ? calls : undefined };
  const fragments = calls.flatMap((call, index) => {
    const [first, second] = halves(call.function.arguments);
    return [
      { tool_calls: [{ ...call, index, function: { ...call.function, arguments: first } }] },
      { tool_calls: [{ index, function: { arguments: second } }] },
    ];
  });
  const reply = (choice: object) => ({ id, model, created: 1, choices: [{ index: 0, ...choice }] });
  const chunks = [said, ...fragments].map((delta) => reply({ delta }));
  return [
    reply({ message, finish_reason }),
    [...chunks, reply({ delta: {}, finish_reason }), "[DONE]"],
  ];
}

function responses(id: string, model: string, content: Json[]): [Json, Json[]] {
  const output = content.map((it) => {
    const item = { id: `item_${it.id ?? id}`, status: "completed" };
    const text = [{ type: "output_text", text: it.text, annotations: [] }];
    if (it.text) return { ...item, type: "message", role: "assistant", content: text };
    if (it.type !== "tool_use") return it;
    const call = { call_id: it.id, name: it.name, arguments: JSON.stringify(it.input) };
    return { ...item, type: "function_call", ...call };
  });
  const usage = { input_tokens: 1, output_tokens: 1, total_tokens: 2 };
  const response = { id, object: "response", model, status: "completed", output, usage };
  const items = output.flatMap((item, output_index) =>
    ["added", "done"].map((it) => ({ type: `response.output_item.${it}`, item, output_index })),
  );
  const created = { type: "response.created", response: { ...response, output: [] } };
  return [response, [created, ...items, { type: "response.completed", response }]];
}

const APIS = { "/v1/messages": messages, "/v1/chat/completions": chat, "/v1/responses": responses };
let replies = 0;

export interface Model {
  url: string;
  requests: Json[];
  /** The result that the model was shown for a call. */
  told(id: string): string;
}

/** Answers "done" once the turns run out. A request with no tools, as for a title, takes no turn. */
export async function scripted(t: TestContext, ...turns: Json[][]): Promise<Model> {
  const requests: Json[] = [];
  const server = createServer(async (incoming, outgoing) => {
    const spell = APIS[incoming.url?.split("?")[0] as keyof typeof APIS];
    if (!spell) return outgoing.writeHead(404).end();
    const request: Json = await json(incoming);
    requests.push(request);
    const content = (request.tools?.length && turns.shift()) || [{ type: "text", text: "done" }];
    const [whole, events] = spell(`reply_${++replies}`, request.model, content);
    outgoing.setHeader("content-type", request.stream ? "text/event-stream" : "application/json");
    if (!request.stream) return outgoing.end(JSON.stringify(whole));
    for (const event of events) {
      if (event.type) outgoing.write(`event: ${event.type}\n`);
      outgoing.write(`data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`);
    }
    return outgoing.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());

  const told = (id: string) => {
    const items = requests.flatMap((it) => it.messages ?? it.input);
    const parts = items.flatMap((it) => [it, it.content].flat());
    const result = parts.findLast(
      (it) => (it?.tool_use_id ?? it?.tool_call_id ?? it?.call_id) === id,
    );
    return JSON.stringify(result?.content ?? result?.output) ?? "";
  };
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, requests, told };
}
