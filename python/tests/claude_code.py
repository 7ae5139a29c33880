"""Runs the Claude Code that claude-agent-sdk bundles, against a scripted model.

test_hook.py starts this in a network namespace that has only loopback. It reads the model's turns
and the user's answers from standard input, and prints the tool results that the model was shown.
"""

import asyncio
import fcntl
import json
import os
import sys
from pathlib import Path

from claude_agent_sdk import (
    ClaudeAgentOptions,
    ClaudeSDKClient,
    PermissionResultAllow,
    PermissionResultDeny,
)
from scripted_model import ScriptedModel

QUIET = [
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_TELEMETRY",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
]


def hook_calls():
    for path in Path(os.environ["ACTUM_CACHE"]).glob("hook/*"):
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            yield from json.loads(file.read() or "[]")


async def interrupt_once_started(client):
    while not Path("started").exists():
        await asyncio.sleep(0.02)
    await client.interrupt()


async def main(turns, answers, allowed, servers):
    async def ask_user(tool, input, context):
        # A person takes longer to answer than the hook does to hear of the prompt.
        while not any(call["id"] == context.tool_use_id and call["asked"] for call in hook_calls()):
            await asyncio.sleep(0.02)
        match answers.get(context.tool_use_id):
            case "allow":
                return PermissionResultAllow()
            case dict(edited):
                return PermissionResultAllow(updated_input=edited)
            case answer:
                return PermissionResultDeny(message="not today", interrupt=answer == "stop")

    with ScriptedModel(*turns) as model:
        os.environ.update(
            dict.fromkeys(QUIET, "1"),
            ANTHROPIC_API_KEY="dummy",
            ANTHROPIC_BASE_URL=model.url,
            CLAUDE_CONFIG_DIR=os.environ["HOME"] + "/claude",
        )
        options = ClaudeAgentOptions(
            setting_sources=[],
            settings=os.path.abspath(".claude/settings.json"),
            permission_mode="default",
            allowed_tools=allowed,
            mcp_servers=servers,
            can_use_tool=ask_user,
        )
        async with ClaudeSDKClient(options) as client:
            await client.query("go")
            watcher = asyncio.create_task(interrupt_once_started(client))
            async for _ in client.receive_response():
                pass
            watcher.cancel()
            # Claude Code does not wait for its Interrupt hook, and leaving at once can overtake it.
            for _ in range(250):
                if not any(call["asked"] and call["stage"] == "Open" for call in hook_calls()):
                    break
                await asyncio.sleep(0.02)
        print(json.dumps(model.tool_results()))


asyncio.run(main(**json.load(sys.stdin)))
