/** Following a generator, so that its steps are inside the call and its consumer is not. */

import { type Running, returned } from "./call.js";
import { storage } from "./scope.js";

type Step<G> = (generator: G) => unknown;
type Plain = Generator<unknown, unknown, unknown>;
type Awaiting = AsyncGenerator<unknown, unknown, unknown>;

export function* iterate(call: Running, start: () => Plain): Plain {
  call.watch().expectItems();
  const generator = call.attempt(start);
  let step: Step<Plain> = (it) => it.next();
  for (;;) {
    const { done, value } = call.attempt(() => step(generator)) as IteratorResult<unknown>;
    if (done) {
      call.endSync(returned(value));
      return value;
    }
    call.yielded(value);
    let isClosing = true;
    try {
      const sent = yield value;
      step = (it) => it.next(sent);
      isClosing = false;
    } catch (thrown) {
      step = (it) => it.throw(thrown);
      isClosing = false;
    } finally {
      if (isClosing) {
        call.attempt(() => generator.return(undefined));
        call.endSync(["unknown"]);
      }
    }
  }
}

export async function* iterateAsync(call: Running, start: () => Awaiting): Awaiting {
  call.watch().expectItems();
  const attempt = async <T>(work: () => T): Promise<Awaited<T>> => {
    try {
      return await storage.run(call.scope, work);
    } catch (error) {
      await call.end(call.threw(error));
      throw error;
    }
  };
  const generator = await attempt(start);
  let step: Step<Awaiting> = (it) => it.next();
  for (;;) {
    const { done, value } = (await attempt(() => step(generator))) as IteratorResult<unknown>;
    if (done) {
      await call.end(returned(value));
      return value;
    }
    call.yielded(value);
    let isClosing = true;
    try {
      const sent = yield value;
      step = (it) => it.next(sent);
      isClosing = false;
    } catch (thrown) {
      step = (it) => it.throw(thrown);
      isClosing = false;
    } finally {
      if (isClosing) {
        await attempt(() => generator.return(undefined));
        await call.end(["unknown"]);
      }
    }
  }
}
