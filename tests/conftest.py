import os
from pathlib import Path

import pytest

from chatvault import Vault
from chatvault.config import load_settings
from chatvault.store.archive.layout import set_on

SAMPLES = Path(os.environ.get("SAMPLES_DIR") or Path(__file__).resolve().parents[2] / "shared" / "samples")
_OVERRIDES = (
    "CHATVAULT_",
    "XDG_",
    "CLAUDE_",
    "CODEX_",
    "GEMINI_",
    "COPILOT_",
    "CURSOR_",
    "CLINE_",
    "OPENCODE_",
    "AIDER_",
    *("KILO_", "PI_CODING_", "OPENCLAW_", "QWEN_", "KIRO_", "GOOSE_", "KIMI_", "FLATPAK_", "HERMES_", "CONTINUE_"),
)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A scratch home, so that no test sees this machine's history, settings or cache."""
    folder = tmp_path / "home"
    folder.mkdir()
    for name in [name for name in os.environ if name.startswith(_OVERRIDES)]:
        monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
        monkeypatch.setenv(name, str(folder))
    return folder


@pytest.fixture
def samples():
    if not SAMPLES.is_dir():
        pytest.skip(f"the real sample files are not at {SAMPLES}; set SAMPLES_DIR")
    return SAMPLES


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def corpus(home):
    return home / ".chatvault" / "corpus"


@pytest.fixture
def vault():
    """The default vault of the scratch home: its corpus and its Claude Code logs."""
    with Vault() as opened:
        yield opened


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "shop").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def archive_off(home):
    """For a test in which a deleted or shortened transcript has to be gone, or that counts who opens a log."""
    set_on(load_settings(), False)
