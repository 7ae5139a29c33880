// Needs ANTHROPIC_API_KEY. Afterwards, `actum query` lists the calls.

import Anthropic from "@anthropic-ai/sdk";
import { betaZodTool } from "@anthropic-ai/sdk/helpers/beta/zod";
import actum from "actum";
import { z } from "zod";

const client = actum.wrapClient(new Anthropic());

const refund = betaZodTool({
  name: "refund",
  description: "Refunds a customer",
  inputSchema: z.object({ customer: z.string(), amount: z.number() }),
  run: async ({ amount }) => `refunded ${amount}`,
});
const reply = await client.beta.messages.toolRunner({
  model: "claude-sonnet-4-5",
  max_tokens: 1000,
  messages: [{ role: "user", content: "Refund 42 to customer c_81" }],
  tools: [refund],
});
console.log(reply.content[0].text);
