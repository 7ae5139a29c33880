"""The Claude Agent SDK, whose tools run in another process and are announced by hooks."""

from __future__ import annotations

import dataclasses
import inspect
from typing import Any

from .._errors import BadInput
from .pairing import Adapter, Attempt, Declined, Ending, Recent, Run, arguments, denied, failed
from .pairing import returned as ok
from .patching import framework

#: The SDK does not say who answered. `actum hook` uses the same name.
APPROVER = "claude-code-permissions"

_REWRITTEN = "its input was changed before it ran; the decision that resumes it has the new input"


def wrap(options: Any, adapter: Adapter) -> Any:
    sdk = framework("claude_agent_sdk", "claude-agent-sdk")
    if not isinstance(options, sdk.ClaudeAgentOptions):
        raise BadInput("`wrap_claude_options` takes a ClaudeAgentOptions")
    hooks = {event: list(filter(_is_users, it)) for event, it in (options.hooks or {}).items()}
    ask = options.can_use_tool
    if isinstance(earlier := getattr(ask, "__self__", None), _Hooks):
        ask = earlier.ask
    own = _Hooks(adapter, sdk, ask, _handlers(options.mcp_servers))
    before = sdk.HookMatcher(hooks=[own.before], on_failure="block")
    hooks.setdefault("PreToolUse", []).append(before)
    for event, callback in [
        ("PostToolUse", own.after),
        ("PostToolUseFailure", own.after),
        ("PostToolBatch", own.resolved),
        ("Interrupt", own.stopped),
        ("SubagentStop", own.stopped),
    ]:
        hooks.setdefault(event, []).append(sdk.HookMatcher(hooks=[callback]))
    return dataclasses.replace(options, hooks=hooks, can_use_tool=ask and own.can_use_tool)


def _is_users(matcher: Any) -> bool:
    return not any(isinstance(getattr(it, "__self__", None), _Hooks) for it in matcher.hooks)


def _handlers(servers: Any) -> dict[str, object]:
    """The functions behind in-process tools, which the SDK keeps only in closures.

    One that is not found, and is decorated, is recorded by both the hook and its decorator.
    """
    found = {}
    for server, config in servers.items() if isinstance(servers, dict) else ():
        find = getattr(config.get("instance"), "get_request_handler", None)
        held = getattr(find and find("tools/call"), "handler", None)
        for name in ("run_tool", "tools_by_name"):
            is_function = inspect.isfunction(held)
            held = inspect.getclosurevars(held).nonlocals.get(name) if is_function else None  # type: ignore[arg-type]
        for name, tool in (held or {}).items():
            found[f"mcp__{server}__{name}"] = tool.handler
    return found


class _Hooks:
    def __init__(self, adapter: Adapter, sdk: Any, ask: Any, handlers: dict[str, object]) -> None:
        self._adapter, self._sdk, self.ask, self._handlers = adapter, sdk, ask, handlers
        #: Each call's latest attempt, with its session and subagent, until it is resolved.
        self._calls: Recent[tuple[Attempt, str, str | None]] = Recent()

    def _attempt(self, event: Any, resumes: int | None = None) -> Attempt:
        name, call_id = event["tool_name"], event["tool_use_id"]
        attempt = Attempt(
            self._adapter,
            Run(event["session_id"]),
            name,
            arguments(event.get("tool_input") or {}),
            call_id,
            function=self._handlers.get(name),
            resumes=resumes,
            takes_mapping=True,
        )
        self._calls[call_id] = attempt, event["session_id"], event.get("agent_id")
        return attempt

    async def _rewritten(self, attempt: Attempt, given: Any) -> Attempt:
        """The attempt that has the input which really runs."""
        if given == attempt.args or attempt.is_decorated:
            attempt.amend(given)
            return attempt
        await attempt.aend(Ending("paused", None, _REWRITTEN, "InputRewritten"))
        _, session, subagent = self._calls[attempt.call_id]
        event = {"session_id": session, "agent_id": subagent, "tool_input": given}
        event.update(tool_name=attempt.name, tool_use_id=attempt.call_id)
        return self._attempt(event, attempt.seq)

    async def before(self, event: Any, *_: Any) -> dict[str, Any]:
        try:
            await self._attempt(event).announce()
        except Declined as refusal:
            verdict = {"permissionDecision": "deny", "permissionDecisionReason": str(refusal)}
            return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **verdict}}
        # No verdict, so that the user's own permissions still apply.
        return {}

    async def can_use_tool(self, name: str, given: Any, context: Any) -> Any:
        answer = await self.ask(name, given, context)
        if context.tool_use_id not in self._calls:
            return answer
        announced = self._calls[context.tool_use_id][0]
        if answer.behavior != "allow":
            announced.answered(APPROVER, False)
            await announced.aend(denied(answer.message))
            return answer
        edited = given if answer.updated_input is None else answer.updated_input
        attempt = await self._rewritten(announced, edited)
        attempt.answered(APPROVER, True)
        if attempt is not announced:
            try:
                await attempt.announce()
            except Declined as refusal:
                return self._sdk.PermissionResultDeny(message=str(refusal))
        return answer

    async def after(self, event: Any, *_: Any) -> dict[str, Any]:
        known = self._calls.get(event["tool_use_id"])
        attempt = known[0] if known else self._attempt(event)
        if not attempt.ended:
            attempt = await self._rewritten(attempt, event["tool_input"])
        if event["hook_event_name"] == "PostToolUse":
            await attempt.aend(ok(event.get("tool_response")))
        elif event.get("is_interrupt"):
            await attempt.aend(Ending("unknown", None, event.get("error"), "Interrupted"))
        else:
            await attempt.aend(failed(event.get("error")))
        return {}

    async def resolved(self, event: Any, *_: Any) -> dict[str, Any]:
        """The results have gone to the model. A call of which nothing said it ran was denied."""
        for call in event["tool_calls"]:
            response = call.get("tool_response")
            said = response.lower() if isinstance(response, str) else ""
            known = self._calls.get(call["tool_use_id"])
            attempt = known[0] if known else self._attempt({**event, **call})
            del self._calls[call["tool_use_id"]]
            if not known and said.startswith("<tool_use_error>"):
                await attempt.aend(Ending("failed", None, response, "InvalidCall"))
            elif not known:
                await attempt.aend(Ending("unknown", None, response, "Unannounced"))
            elif not said or any(word in said for word in ("cancel", "interrupt", "abort")):
                await attempt.aend(Ending("unknown", None, response, "Interrupted"))
            else:
                attempt.answered(APPROVER, False)
                await attempt.aend(denied(response))
        return {}

    async def stopped(self, event: Any, *_: Any) -> dict[str, Any]:
        everything = event["hook_event_name"] == "Interrupt"
        for attempt, session, subagent in list(self._calls.values()):
            if session == event["session_id"] and (everything or subagent == event.get("agent_id")):
                await attempt.aend(Ending("unknown", None, "its agent stopped", "Interrupted"))
        return {}
