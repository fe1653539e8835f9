"""The table in docs/architecture.md is true: each row imports only from itself and the rows above."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def test_imports_go_only_upwards():
    table = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8").split("## Layout")[1].split("\n## ")[0]
    rows = [
        re.findall(r"`(\w+)(?:\.py|/)`", line.split("|")[1]) for line in table.splitlines() if line.startswith("| `")
    ]
    level = {name: number for number, names in enumerate(rows) for name in names}
    wrong = []
    for path in (ROOT / "chatvault").rglob("*.py"):
        place = path.relative_to(ROOT / "chatvault").parts[0].removesuffix(".py")
        if not place.startswith("__"):
            imported = re.findall(
                r"^\s*(?:from|import) chatvault\.(\w+)", path.read_text(encoding="utf-8"), re.MULTILINE
            )
            wrong += [(str(path.relative_to(ROOT)), name) for name in imported if level[name] > level[place]]
    assert wrong == []
