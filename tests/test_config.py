import pytest
from histories import user, write_conversation, write_log

from chatvault import Vault, VaultError
from chatvault.config import load_settings


def write_config(home, text):
    (home / ".chatvault").mkdir(exist_ok=True)
    (home / ".chatvault" / "config.toml").write_text(text, encoding="utf-8")


def test_defaults(home):
    settings = load_settings()
    assert settings.corpus_dir == str(home / ".chatvault" / "corpus")
    assert (settings.sources, settings.read_only, settings.max_bytes, settings.sort) == (None, False, 8000, "relevance")


def test_an_argument_beats_a_variable_which_beats_the_file(home, monkeypatch):
    write_config(home, "max_bytes = 1000\nread_only = true\nhalf_life_days = 5")
    assert load_settings().max_bytes == 1000
    monkeypatch.setenv("CHATVAULT_MAX_BYTES", "2000")
    monkeypatch.setenv("CHATVAULT_HALF_LIFE_DAYS", "0")
    monkeypatch.setenv("CHATVAULT_READ_ONLY", "")
    settings = load_settings()
    assert (settings.max_bytes, settings.half_life_days, settings.read_only) == (2000, 0, True)
    settings = load_settings(max_bytes=3000, read_only=False)
    assert (settings.max_bytes, settings.read_only) == (3000, False)


def test_paths_in_the_file_are_relative_to_it(home):
    write_config(home, '\ufeffcorpus_dir = "talks"\nCHATVAULT_CACHE_DIR = "~/c"\nsources = ["claude-code"]')
    settings = load_settings()
    assert (settings.corpus_dir, settings.cache_dir) == (str(home / ".chatvault" / "talks"), str(home / "c"))
    assert settings.sources == ("claude-code",)


@pytest.mark.parametrize("off", ["off", "OFF"])
def test_the_cache_is_switched_off_in_any_case(home, off):
    write_config(home, f'cache_dir = "{off}"')
    assert load_settings().cache_dir is None


def test_naming_a_corpus_folder_leaves_the_history_out(home, tmp_path, monkeypatch):
    write_log(home, "s", user("private"))
    write_conversation(tmp_path / "shared", "a", "public")
    monkeypatch.setenv("CHATVAULT_CORPUS_DIR", str(tmp_path / "shared"))
    for sources, count in ((None, 1), ("none", 1), ("auto", 2), (" Claude-Code, ", 2), (["claude-code"], 2)):
        with Vault(sources=sources) as vault:
            assert vault.corpus_status()["count"] == count


@pytest.mark.parametrize(
    ("name", "value"),
    [("READ_ONLY", "maybe"), ("MAX_BYTES", "8k"), ("MAX_BYTES", "9"), ("HALF_LIFE_DAYS", "nan"), ("SORT", "best")],
)
def test_a_bad_variable_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"CHATVAULT_{name}", value)
    with pytest.raises(VaultError, match=f"CHATVAULT_{name}: expected .*, got '{value}'"):
        Vault()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("readonly = true", r"config\.toml: unknown setting 'readonly'"),
        ("sort = newest", r"config\.toml cannot be read.*line 1"),
        ("corpus_dir = 5", r"corpus_dir in .*config\.toml: expected a folder"),
        ('sources = "claude"', "unknown source 'claude'.*claude-code"),
    ],
)
def test_a_bad_file_is_named(home, text, message):
    write_config(home, text)
    with pytest.raises(VaultError, match=message):
        Vault()
