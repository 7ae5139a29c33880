// Needs ANTHROPIC_API_KEY. Afterwards, `actum query` lists the calls.

import { anthropic } from "@ai-sdk/anthropic";
import actum from "actum";
import { generateText, isStepCount, tool } from "ai";
import { z } from "zod";

const refund = tool({
  description: "Refunds a customer",
  inputSchema: z.object({ customer: z.string(), amount: z.number() }),
  execute: async ({ amount }) => `refunded ${amount}`,
});

const options = actum.wrapAiOptions({
  model: anthropic("claude-sonnet-4-5"),
  tools: { refund },
  stopWhen: isStepCount(5),
});
console.log((await generateText({ ...options, prompt: "Refund 42 to customer c_81" })).text);
