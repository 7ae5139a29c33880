"""The tool runners of wrapped Anthropic clients. Those of other clients are left alone."""

from __future__ import annotations

import functools
from types import SimpleNamespace
from typing import Any

from .pairing import Attempt, Declined, Ending, Run, arguments, failed, returned
from .patching import Instrumentation, framework, replace


def _attempt(runner: Any, use: Any, function: object = None) -> Attempt | None:
    adapter = vars(runner._client).get("_actum")
    if adapter is None:
        return None
    name = ".".join(filter(None, [use.toolset_name, use.name]))
    return Attempt(adapter, Run(), name, arguments(use.input), use.id, function=function)


def _judge(block: dict[str, Any]) -> Ending:
    return (failed if block.get("is_error") else returned)(block.get("content"))


@functools.cache
def install() -> None:
    replace("anthropic", _install)


def _install(patches: Instrumentation) -> None:
    runners = framework("anthropic.lib.tools._beta_runner", "anthropic")

    def run_tool(original: Any, runner: Any, tool: Any, use: Any) -> Any:
        attempt = _attempt(runner, use, getattr(tool, "func", tool.call))
        if attempt is None:
            return original(runner, tool, use)

        def call(given: object) -> Any:
            try:
                return attempt.run(lambda: tool.call(given))
            except Declined as refusal:
                raise runners.ToolError(str(refusal)) from None

        async def acall(given: object) -> Any:
            try:
                return await attempt.arun(lambda: tool.call(given))
            except Declined as refusal:
                raise runners.ToolError(str(refusal)) from None

        is_async = isinstance(runner, runners.BaseAsyncToolRunner)
        stand_in = SimpleNamespace(name=tool.name, call=acall if is_async else call)
        return original(runner, stand_in, use)

    def run_member(original: Any, runner: Any, use: Any) -> Any:
        attempt, work = _attempt(runner, use), functools.partial(original, runner, use)
        try:
            return work() if attempt is None else attempt.run(work, _judge)
        except Declined as refusal:
            return runners.toolset_result_block(use, str(refusal), is_error=True)

    async def arun_member(original: Any, runner: Any, use: Any) -> Any:
        attempt, work = _attempt(runner, use), functools.partial(original, runner, use)
        try:
            return await (work() if attempt is None else attempt.arun(work, _judge))
        except Declined as refusal:
            return runners.toolset_result_block(use, str(refusal), is_error=True)

    patches._around(runners.BaseSyncToolRunner, "_run_tool", run_tool)
    patches._around(runners.BaseAsyncToolRunner, "_run_tool", run_tool)
    patches._around(runners.BaseSyncToolRunner, "_run_toolset_member", run_member)
    patches._around(runners.BaseAsyncToolRunner, "_run_toolset_member", arun_member)
