"""Real transcripts, searched through clients that others wrote."""

import json
import os
import re
import subprocess
import sys

import anyio
import pytest
from mcp import Client, StdioServerParameters
from mcp_client import SERVE, TIMEOUT, is_partial


@pytest.fixture
def variables(samples, home):
    return {
        "HOME": str(home),
        "CLAUDE_CONFIG_DIR": str(samples / "claude-code"),
        "CHATVAULT_CACHE_DIR": str(home / "cache"),
    }


def phrases(samples):
    """For each transcript with messages, a few words that it holds, by a plain reading of its JSON."""
    found = {}
    for path in sorted((samples / "claude-code").glob("projects/**/*.jsonl")):
        records = [json.loads(line) for line in path.read_bytes().splitlines()]
        contents = [record["message"]["content"] for record in records if record["type"] in ("user", "assistant")]
        blocks = [block for c in contents for block in ([{"text": c}] if isinstance(c, str) else c)]
        if blocks:
            texts = [re.sub(r"<[^>]*>", "\n", block.get("text", "")) for block in blocks]
            runs = [run for text in texts for run in re.findall(r"(?<!\S)[A-Za-z]+(?: [A-Za-z]+){0,5}(?!\S)", text)]
            found[path.stem] = max(runs, key=len)
    assert found
    return found


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_every_sample_is_found_through_the_sdk_client(samples, variables, mode):
    async def call(tool, **arguments):
        result = await client.call_tool(tool, arguments)
        assert not result.is_error, result
        return json.loads(result.content[0].text)

    wanted = phrases(samples)
    with anyio.fail_after(TIMEOUT):
        async with Client(
            StdioServerParameters(command=sys.executable, args=SERVE, env=variables), mode=mode
        ) as client:
            assert "search_conversations" in [tool.name for tool in (await client.list_tools()).tools]
            while is_partial(status := await call("corpus_status")):
                await anyio.sleep(0.05)
            assert (status["count"], status["problems"]) == (len(wanted), [])
            for stem, phrase in wanted.items():
                reply = await call("search_conversations", query=phrase, match_mode="phrase", limit=50, max_bytes=10**6)
                found = [name for result in reply["results"] for name in (result["id"], *result.get("alsoIn", []))]
                assert any(name.endswith(stem) for name in found), (stem, phrase, found)
            assert (await client.call_tool("get_conversation", {"id": "nowhere"})).is_error


@pytest.mark.skipif(
    not os.environ.get("MCP_INSPECTOR"), reason="MCP_INSPECTOR does not name the Inspector's executable"
)
def test_the_inspector_accepts_the_tools_and_searches_the_samples(samples, variables, home):
    def inspect(*arguments):
        settings = [word for name, value in variables.items() for word in ("-e", f"{name}={value}")]
        command = [os.environ["MCP_INSPECTOR"], "--cli", program, "mcp", *settings, "--method", *arguments]
        done = subprocess.run(command, capture_output=True, timeout=TIMEOUT, cwd=home, check=False)
        assert done.returncode == 0, done.stderr.decode()
        return json.loads(done.stdout)

    program = os.path.join(os.path.dirname(sys.executable), "chatvault")
    assert "search_conversations" in [tool["name"] for tool in inspect("tools/list", "--strict")["tools"]]
    subprocess.run([program, "index"], env=os.environ | variables, capture_output=True, timeout=TIMEOUT, check=True)
    wanted = phrases(samples)
    arguments = [f"query={' '.join(wanted.values())}", "limit=100", "max_bytes=1000000", "sort=matches"]
    result = inspect("tools/call", "--tool-name", "search_conversations", "--tool-arg", *arguments)
    results = json.loads(result["content"][0]["text"])["results"]
    found = [name for result in results for name in (result["id"], *result.get("alsoIn", []))]
    assert [stem for stem in wanted if not any(name.endswith(stem) for name in found)] == []
