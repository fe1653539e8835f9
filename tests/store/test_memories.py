import json
import subprocess
import sys

import pytest

from chatvault.errors import VaultError
from chatvault.store.memories import add_memory


@pytest.mark.parametrize("before", [None, b"", b" [ ]\n", "[]".encode("utf-16")])
def test_the_first_memory_starts_the_array_disabled(tmp_path, before):
    path = tmp_path / "memories.json"
    if before is not None:
        path.write_bytes(before)
    memory = add_memory(str(tmp_path), "Zürich \ud83d")
    assert json.loads(path.read_bytes()) == [
        {"id": memory.id, "text": "Zürich \ufffd", "enabled": False, "createdAt": memory.created_at}
    ]


def test_other_entries_stay_as_typed(tmp_path):
    path = tmp_path / "memories.json"
    typed = b'[ {"text":"a\\ud83d", "enabled":true, "weight":1.10},\r\n "note", []'
    path.write_bytes(typed + b"]\r\n")
    add_memory(str(tmp_path), "b")
    assert path.read_bytes().startswith(typed)
    assert json.loads(path.read_bytes())[3]["text"] == "b"


@pytest.mark.parametrize(
    ("broken", "place"),
    [(b'[\n {"a": 1} {}]', "line 2, column 11"), (b"\n {}", "line 2, column 2"), (b'[\n"\xe9"]', "line 2, column 2")],
)
def test_k5_a_broken_file_is_named_and_left_alone(tmp_path, broken, place):
    path = tmp_path / "memories.json"
    path.write_bytes(broken)
    with pytest.raises(VaultError, match=rf"memories\.json: .*{place}"):
        add_memory(str(tmp_path), "b")
    assert path.read_bytes() == broken


def test_blank_text_is_refused(tmp_path):
    with pytest.raises(VaultError, match="text: expected"):
        add_memory(str(tmp_path), " \n")


def test_p2_concurrent_writers_lose_nothing(tmp_path):
    script = (
        "import sys; from chatvault.store.memories import add_memory\n"
        "for n in range(5): add_memory(sys.argv[1], f'{sys.argv[2]}-{n}')"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, str(tmp_path), str(n)]) for n in range(5)]
    assert [writer.wait() for writer in writers] == [0] * 5
    assert len({memory["text"] for memory in json.loads((tmp_path / "memories.json").read_bytes())}) == 25
