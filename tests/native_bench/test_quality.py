import json

from chatvault import Vault
from native_bench.quality.questions import coding_questions


def write_lines(path, records):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def test_each_question_is_scored_in_its_own_haystack(native_bench, tmp_path):
    texts = [("a", "a1", "we painted a fence"), ("a", "a2", "the kettle broke"), ("b", "b1", "a new bicycle")]
    write_lines(
        tmp_path / "locomo" / "haystacks.jsonl",
        (
            {"haystack": hay, "id": name, "date": "2023-05-08T13:56:00", "messages": [{"role": "user", "text": text}]}
            for hay, name, text in texts
        ),
    )
    asked = [("a", "kettle?", "plain", "a2"), ("a", "painting", "stem", "a1"), ("b", "kettle?", "elsewhere", "a2")]
    write_lines(
        tmp_path / "locomo" / "questions.jsonl",
        ({"haystack": hay, "question": text, "category": kind, "relevant": [name]} for hay, text, kind, name in asked),
    )

    rankers = json.loads(native_bench("quality", "--samples", tmp_path, "--only", "locomo", "--json").stdout)["locomo"]

    for name, row in rankers["rankers"].items():
        firsts = [row["shares"][category]["first"] for category in ("plain", "stem", "elsewhere")]
        assert firsts == [1, name != "match counting", 0], name
    assert rankers["rankers"]["chatvault"]["met"] is False


def test_missing_samples_are_explained(native_bench, tmp_path):
    done = native_bench("quality", "--samples", tmp_path / "absent")
    assert done.returncode == 1
    assert "--samples" in done.stderr
    assert "Traceback" not in done.stderr


def test_coding_labels_name_real_sessions(samples, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(samples / "claude-code"))
    labels = {name for question in coding_questions() for name in question.relevant}
    with Vault(sources="claude-code") as vault:
        assert {vault.get_conversation(name, limit=1)["id"] for name in labels} == labels
