import re
import subprocess
import sys
from pathlib import Path


def test_the_bench_pushes_and_searches_what_it_generates(opensearch_url):
    command = [sys.executable, "-m", "native_bench", "team", "--url", opensearch_url, "--scale=0.002", "--only=speed"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert float(re.search(r"one copy, MB +\| +([\d.]+)", done.stdout)[1]) > 0.1
    assert re.findall(r"^\| (\w+) +\| overall", done.stdout, re.MULTILINE) == ["any", "all", "phrase"]
