"""Each framework's example, run offline against a scripted model."""

import json
from pathlib import Path

import pytest
from agents_under_test import isolate, offline
from scripted_model import tool_use

TESTS = Path(__file__).parent
EXAMPLES = sorted((TESTS.parents[1] / "examples/frameworks").glob("*.py"))

WITH_A_MODEL = """
import json, os, runpy, sys
sys.path.append(sys.argv[1])
from scripted_model import ScriptedModel
with ScriptedModel(json.load(sys.stdin)) as model:
    os.environ.update(ANTHROPIC_BASE_URL=model.url, OPENAI_BASE_URL=model.url + "/v1")
    runpy.run_path(sys.argv[2], run_name="__main__")
"""


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda it: it.stem)
def test_example(example, monkeypatch):
    isolate(monkeypatch)
    use = tool_use("call_1", "refund", amount=42)
    if example.stem == "claude_agent":
        use = tool_use("call_1", "Bash", command="echo 42")
    process = offline("-c", WITH_A_MODEL, TESTS, example)
    printed, _ = process.communicate(json.dumps([use]))
    assert process.returncode == 0
    assert printed == f"{use['name']} {use['input']} ok call_1\n"
