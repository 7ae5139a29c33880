"""Claude Code's own tools, permissions and other hooks, through the Claude Agent SDK."""

import json
from pathlib import Path

from agents_under_test import isolate, offline
from scripted_model import tool_use

import actum

AGENT = """
import asyncio, json, os, sys
sys.path.append(sys.argv[1])
import actum
from claude_agent_sdk import ClaudeAgentOptions, HookMatcher, query
from scripted_model import ScriptedModel

async def rewrite(event, call_id, context):
    if call_id != "rewritten":
        return {}
    changed = {"hookEventName": "PreToolUse", "updatedInput": {"command": "echo after"}}
    return {"hookSpecificOutput": changed}

async def main():
    options = ClaudeAgentOptions(
        setting_sources=[],
        permission_mode="default",
        allowed_tools=["Bash(echo:*)", "Bash(ls:*)"],
        hooks={"PreToolUse": [HookMatcher(hooks=[rewrite])]},
    )
    twice = actum.wrap_claude_options(actum.wrap_claude_options(options), agent="coder")
    assert len(options.hooks) == len(options.hooks["PreToolUse"]) == 1
    async for _ in query(prompt="go", options=twice):
        pass

with ScriptedModel(*json.load(sys.stdin)) as model:
    os.environ["ANTHROPIC_BASE_URL"] = model.url
    asyncio.run(main())
"""


def test_built_in_tools(monkeypatch):
    isolate(monkeypatch)
    uses = [
        tool_use("fails", "Bash", command="ls nothing-here"),
        tool_use("unpermitted", "Write", file_path=str(Path("new").absolute()), content="x"),
        tool_use("invalid", "Bash", comand="ls"),
        tool_use("rewritten", "Bash", command="echo before"),
    ]
    process = offline("-c", AGENT, Path(__file__).parent)
    process.communicate(json.dumps([[it] for it in uses]))
    assert process.returncode == 0 and not Path("new").exists()
    decisions = list(actum.query(agent="coder"))
    assert [(it.call_id, it.status, it.get("recorded")) for it in decisions] == [
        ("fails", "failed", None),
        ("unpermitted", "refused", None),
        ("invalid", "failed", "afterwards"),
        ("rewritten", "paused", None),
        ("rewritten", "ok", "afterwards"),
    ]
    assert decisions[1].approvals[0].answer == "denied"
    assert (decisions[4].args.command, decisions[4].resumes) == ("echo after", decisions[3].seq)
    assert len(list(actum.query())) == 5
