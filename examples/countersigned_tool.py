"""An agent and a tool in separate processes, each with its own key, sign one receipt for a call.

Run it in an empty folder: `python countersigned_tool.py`.
"""

import json
import subprocess
import sys

import actum
from actum import toolprint


def tool(agent_did):
    """Serves one JSON request a line. Its key never leaves this process."""
    key = toolprint.create_key()
    print(json.dumps(toolprint.did(key)), flush=True)
    answered = None
    for request in map(json.loads, sys.stdin):
        if "args" in request:
            reply = {"booked": request["args"]["room"], "price": 120}
            answered = ("book_room", request["args"], reply)
        else:
            try:
                # It signs only what it remembers, whatever the agent says happened.
                reply = toolprint.countersign(key, request["offer"], *answered, agent=agent_did)
            except toolprint.Rejected as rejected:
                reply = {"rejected": rejected.reason}
        print(json.dumps(reply), flush=True)


def agent():
    key = toolprint.create_key()
    command = [sys.executable, __file__, toolprint.did(key)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as it:

        def ask(**request):
            print(json.dumps(request), file=it.stdin, flush=True)
            return json.loads(it.stdout.readline())

        # A real tool publishes its DID, and the agent's operator pins it.
        tool_did = json.loads(it.stdout.readline())
        args = {"room": "R-204", "nights": 2}
        with actum.decision("book_room", args, agent="front-desk") as call:
            call.result = ask(args=args)
            offer = toolprint.offer(key, tool_did, "book_room", args, call.result)
            call.countersigned(toolprint.accept(offer, ask(offer=offer)))

        cheaper = toolprint.offer(key, tool_did, "book_room", args, {"booked": "R-204", "price": 1})
        print("another price:", ask(offer=cheaper))

    signed = actum.show(call.seq).toolprint
    print("the tool signed what is recorded:", signed.covers_args and signed.covers_response)
    actum.export("envelopes.jsonl", "toolprint")
    print(f"actum verify envelopes.jsonl --trust {signed.agent} --trust {signed.tool}")


if __name__ == "__main__":
    tool(sys.argv[1]) if sys.argv[1:] else agent()
