"""A LangChain agent. Needs `langchain`, `langchain-anthropic` and ANTHROPIC_API_KEY."""

from langchain.agents import create_agent

import actum

actum.instrument("langchain")


def refund(amount: int) -> str:
    """Refunds an amount."""
    return f"refunded {amount}"


agent = create_agent("anthropic:claude-sonnet-4-5", [refund])
agent.invoke({"messages": [{"role": "user", "content": "Refund 42."}]})

for decision in actum.query():
    print(decision.action, decision.args, decision.status, decision.call_id)
