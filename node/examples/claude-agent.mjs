// Needs ANTHROPIC_API_KEY. Afterwards, `actum query` lists the calls.

import { createSdkMcpServer, query, tool } from "@anthropic-ai/claude-agent-sdk";
import actum from "actum";
import { z } from "zod";

const schema = { customer: z.string(), amount: z.number() };
const refund = tool("refund", "Refunds a customer", schema, async ({ amount }) => ({
  content: [{ type: "text", text: `refunded ${amount}` }],
}));

const options = actum.wrapClaudeOptions({
  mcpServers: { shop: createSdkMcpServer({ name: "shop", tools: [refund], alwaysLoad: true }) },
  allowedTools: ["mcp__shop__refund"],
  tools: [],
  settingSources: [],
});
for await (const message of query({ prompt: "Refund 42 to customer c_81", options })) {
  if (message.type === "result") console.log(message.result);
}
