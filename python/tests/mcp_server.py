"""A server made with the official MCP package: over stdio, or on a free port with `http`."""

import os
import socket
import sys
from pathlib import Path
from typing import Annotated

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

server = MCPServer("shop", log_level="CRITICAL")
arrived = set()


class Confirmation(BaseModel):
    sure: bool


def confirm() -> Elicit[Confirmation]:
    return Elicit("Really?", Confirmation)


@server.tool()
def refund(amount: int) -> str:
    with open("ran", "a") as file:
        print(amount, file=file)
    return f"refunded {amount}"


@server.tool()
def jam() -> str:
    raise ToolError("out of paper")


@server.tool()
def close_account(confirmation: Annotated[Confirmation, Resolve(confirm)]) -> str:
    return "closed"


@server.tool()
async def meet(number: int, of: int) -> int:
    """Returns only once all of the calls are running."""
    arrived.add(number)
    while len(arrived) < of:
        await anyio.sleep(0.01)
    return number


@server.tool()
async def wait(ctx: Context) -> str:
    """Reports progress, then runs until it is cancelled."""
    try:
        await ctx.report_progress(1)
        await anyio.sleep_forever()
    finally:
        Path("cancelled").touch()


@server.tool()
def die() -> str:
    os._exit(7)


if sys.argv[1:] == ["http"]:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    config = uvicorn.Config(
        server.streamable_http_app(), log_level="critical", timeout_graceful_shutdown=1
    )
    uvicorn.Server(config).run([listener])
else:
    server.run()
