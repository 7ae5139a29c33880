"""The OpenAI Agents SDK. Needs `openai-agents` and OPENAI_API_KEY."""

from agents import Agent, Runner, function_tool

import actum

actum.instrument("openai-agents")


@function_tool
def refund(amount: int) -> str:
    """Refunds an amount."""
    return f"refunded {amount}"


Runner.run_sync(Agent("support", tools=[refund]), "Refund 42.")

for decision in actum.query():
    print(decision.action, decision.args, decision.status, decision.call_id)
