/** Sessions, and the entries that are not calls. */

import { follow, isThenable, kindOf } from "./call.js";
import { listed, requireObject, text } from "./convert.js";
import { type ActumError, fromFault, warn } from "./errors.js";
import { native } from "./native.js";
import type { Data, ModelCall, NoteOptions, SessionOptions } from "./options.js";
import { atExit, flushIfExiting, listen, newTicket } from "./port.js";
import { current, forDraft, inner, type Scope, type Stream, storage } from "./scope.js";
import { members, spell, spellIfAny, spellNamed } from "./values.js";

function write(stream: Stream, scope: Scope, what: unknown, data: object, isAwaited = false) {
  const [ticket, spelt] = [newTicket(), spellNamed(members(data))];
  const within = forDraft(scope, stream);
  native.write(ticket, isAwaited, stream.handle, within, JSON.stringify(what), spelt);
  flushIfExiting();
  return ticket;
}

function durable(ticket: number): Promise<void> {
  return new Promise((resolve, reject) => {
    listen(ticket, (fault) => (fault ? reject(fromFault(fault)) : resolve()));
  });
}

/** Each of these returns at once. Its entry keeps its place in the order, and is retried. */
export abstract class Notes {
  /** @internal */
  protected abstract stream(): Stream;

  /** @internal */
  protected scope(): Scope {
    return current();
  }

  /** Records what the agent decided or saw, and why. */
  note(text: unknown, options: NoteOptions = {}): void {
    requireObject(options, "a note's options");
    const { reasoning, ...data } = options;
    this.#write({ note: { text: spell(text), reasoning: spellIfAny(reasoning) } }, data);
  }

  /** Records a call to a model, with the ids of the tool calls that it asked for. */
  modelCall(call: ModelCall): void {
    requireObject(call, "a model call");
    const { model, prompt, response, callIds, ...data } = call;
    const values = { prompt: spellIfAny(prompt), response: spellIfAny(response) };
    this.#write({ modelCall: { model: text(model), callIds: listed(callIds), ...values } }, data);
  }

  /** Records an event of the caller's own naming. The name is stored in the clear. */
  event(name: string, data: Data = {}): void {
    requireObject(data, "an event's data");
    this.#write({ event: text(name) }, data);
  }

  #write(what: object, { subject, ...data }: Data): void {
    write(this.stream(), inner(this.scope(), { subject: text(subject) }), what, data);
  }
}

/** One run of an agent, from `session(...)`. */
export class Session extends Notes {
  readonly id: string;
  readonly #stream: Stream;
  readonly #scope: Scope;
  readonly #start: number;
  readonly #close = () => write(this.#stream, this.#scope, "sessionEnd", {});

  /** @internal */
  constructor(stream: Stream, options: SessionOptions, isAwaited: boolean) {
    super();
    requireObject(options, "a session's options");
    const { agent, subject, onBehalfOf, id, ...metadata } = options;
    this.id = text(id) ?? native.newSessionId();
    const actors = { agent: text(agent), subject: text(subject), onBehalfOf: text(onBehalfOf) };
    this.#stream = stream;
    this.#scope = { ...inner(current(), { ...actors, session: this.id }), session: this };
    this.#start = write(stream, this.#scope, "sessionStart", metadata, isAwaited);
  }

  /** @internal */
  static open(stream: Stream, options: SessionOptions): Session {
    const session = new Session(stream, options, false);
    atExit.add(session.#close);
    return session;
  }

  /** @internal */
  static run<T>(stream: () => Stream, options: SessionOptions, work: (session: Session) => T): T {
    if (kindOf(work) === "AsyncFunction") return Session.#runAsync(stream, options, work) as T;
    const session = Session.open(stream(), options);
    let result: T;
    try {
      result = session.inside(() => work(session));
    } catch (error) {
      void session.end();
      throw error;
    }
    if (isThenable(result)) {
      const settled = session.inside(async () => await result);
      return follow(
        result,
        settled.finally(() => session.end()),
      );
    }
    void session.end();
    return result;
  }

  static async #runAsync<T>(
    stream: () => Stream,
    options: SessionOptions,
    work: (session: Session) => T,
  ): Promise<Awaited<T>> {
    const session = new Session(stream(), options, true);
    await durable(session.#start);
    atExit.add(session.#close);
    try {
      return await session.inside(() => work(session));
    } finally {
      await session.end();
    }
  }

  /** Runs `work`, and whatever it starts, as part of this session. */
  inside<T>(work: () => T): T {
    return storage.run(this.scope(), work);
  }

  /** Records its end, once. If that cannot be written it is retried, and nothing is thrown. */
  async end(): Promise<void> {
    try {
      if (atExit.delete(this.#close)) await durable(this.#close());
    } catch (error) {
      warn(error as ActumError);
    }
  }

  /** @internal */
  protected stream(): Stream {
    return this.#stream;
  }

  /** @internal */
  protected override scope(): Scope {
    const here = current();
    return here.session === this ? here : this.#scope;
  }
}
