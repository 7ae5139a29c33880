// Needs OPENAI_API_KEY. Afterwards, `actum query` lists the calls.

import actum from "actum";
import OpenAI from "openai";
import { zodFunction } from "openai/helpers/zod";
import { z } from "zod";

const client = actum.wrapClient(new OpenAI());

const refund = zodFunction({
  name: "refund",
  parameters: z.object({ customer: z.string(), amount: z.number() }),
  function: async ({ amount }) => `refunded ${amount}`,
});
const runner = client.chat.completions.runTools({
  model: "gpt-5",
  messages: [{ role: "user", content: "Refund 42 to customer c_81" }],
  tools: [refund],
});
console.log(await runner.finalContent());
