"""Anthropic's tool runner. Needs `anthropic` and ANTHROPIC_API_KEY."""

from anthropic import Anthropic, beta_tool

import actum

client = actum.wrap_client(Anthropic())


@beta_tool
def refund(amount: int) -> str:
    """Refunds an amount."""
    return f"refunded {amount}"


messages = [{"role": "user", "content": "Refund 42."}]
client.beta.messages.tool_runner(
    model="claude-sonnet-4-5", max_tokens=500, messages=messages, tools=[refund]
).until_done()

for decision in actum.query():
    print(decision.action, decision.args, decision.status, decision.call_id)
