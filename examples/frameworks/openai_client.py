"""OpenAI's client, with a loop of one's own. Needs `openai` and OPENAI_API_KEY."""

import json

from openai import OpenAI

import actum

client = actum.wrap_client(OpenAI())


@actum.tool
def refund(amount: int) -> str:
    return f"refunded {amount}"


parameters = {"type": "object", "properties": {"amount": {"type": "integer"}}}
tools = [{"type": "function", "name": "refund", "parameters": parameters}]
response = client.responses.create(model="gpt-5", input="Refund 42.", tools=tools)
for item in response.output:
    if item.type == "function_call":
        refund(**json.loads(item.arguments))

for decision in actum.query():
    print(decision.action, decision.args, decision.status, decision.call_id)
