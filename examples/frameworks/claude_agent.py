"""The Claude Agent SDK. Needs `claude-agent-sdk` and ANTHROPIC_API_KEY."""

import asyncio

from claude_agent_sdk import ClaudeAgentOptions, query

import actum

options = ClaudeAgentOptions(allowed_tools=["Bash(echo:*)"], setting_sources=[])
options = actum.wrap_claude_options(options)


async def main() -> None:
    async for _ in query(prompt="Run `echo 42`.", options=options):
        pass


asyncio.run(main())

for decision in actum.query():
    print(decision.action, decision.args, decision.status, decision.call_id)
