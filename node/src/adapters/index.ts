/** The framework adapters. None of them loads its framework until it is used. */

import { BadInput } from "../errors.js";
import { slot as langchain } from "./langchain.js";
import { slot as openaiAgents } from "./openai-agents.js";
import type { Adapter } from "./pairing.js";
import type { Instrumentation } from "./patching.js";

export { wrapClaudeOptions } from "./claude-agent.js";
export { wrapClient } from "./clients.js";
export { Adapter, type AdapterOptions } from "./pairing.js";
export { wrapAiOptions } from "./vercel-ai.js";
export type { Instrumentation };

export type Framework = "openai-agents" | "langchain" | "langgraph";

const SLOTS = { "openai-agents": openaiAgents, langchain, langgraph: langchain };

export function instrument(framework: Framework, adapter: Adapter): Instrumentation {
  if (Object.hasOwn(SLOTS, framework)) return SLOTS[framework].fill(adapter);
  const known = Object.keys(SLOTS).join(", ");
  throw new BadInput(`there is no adapter for "${String(framework)}"; choose from ${known}`);
}
