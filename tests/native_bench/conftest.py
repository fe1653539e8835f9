import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
# Last on the path, so that an installed wheel is still the chatvault under test.
sys.path.append(str(CHECKOUT))


@pytest.fixture
def native_bench(tmp_path, monkeypatch):
    """Runs the command, and checks that it leaves no scratch data behind."""
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))

    def run(*arguments):
        command = [sys.executable, "-m", "native_bench", *map(str, arguments)]
        done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=False)
        assert not list(scratch.iterdir())
        return done

    return run
