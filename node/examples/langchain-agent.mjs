// Needs ANTHROPIC_API_KEY. Afterwards, `actum query` lists the calls.

import actum from "actum";
import { createAgent, tool } from "langchain";
import { z } from "zod";

actum.instrument("langchain");

const refund = tool(async ({ amount }) => `refunded ${amount}`, {
  name: "refund",
  description: "Refunds a customer",
  schema: z.object({ customer: z.string(), amount: z.number() }),
});
const agent = createAgent({ model: "anthropic:claude-sonnet-4-5", tools: [refund] });
const { messages } = await agent.invoke({ messages: "Refund 42 to customer c_81" });
console.log(messages.at(-1).text);
