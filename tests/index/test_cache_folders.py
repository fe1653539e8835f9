import os

from histories import write_conversation

from chatvault import Vault


def test_a_new_cache_folder_replaces_those_abandoned_long_ago(tmp_path):
    cache = tmp_path / "cache"
    old, recent, foreign = (cache / name for name in ("v1-" + "a" * 16, "v1-" + "b" * 16, "photos"))
    for folder in (old, recent, foreign):
        folder.mkdir(parents=True)
        (folder / "file").touch()
    for folder in (old, foreign):
        os.utime(folder, (0, 0))
    write_conversation(tmp_path / "corpus", "a", "hello")
    with Vault(tmp_path / "corpus", cache_dir=cache) as vault:
        vault.refresh()
    assert [folder.exists() for folder in (old, recent, foreign)] == [False, True, True]
