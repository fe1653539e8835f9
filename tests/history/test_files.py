import pytest
from histories import assistant, bash, tool_use, user, write_log

from chatvault import VaultError

DIFF = "--- a/app/db.py\n+++ b/app/db.py\n@@ -1 +1 @@\n-a\n+b\n"


def edit(path, old="pool = 5", new="pool = 20", **options):
    return tool_use("Edit", {"replace_all": False, "file_path": path, "old_string": old, "new_string": new}, **options)


def operations(vault, path, **options):
    return [found["operation"] for found in vault.find_file_context(path, **options)["results"]]


def test_a_touch_shows_the_request_the_change_and_the_outcome(home, vault):
    write_log(
        home, "s", user("Hello"), assistant("Hi"), user("Grow the pool"), edit("/code/app/db.py"), assistant("OK")
    )
    (found,) = vault.find_file_context("db.py")["results"]
    assert (found["id"], found["messageIndex"], found["outcome"]) == ("claude-code:s", 3, "ok")
    assert (found["old"], found["new"]) == ("pool = 5", "pool = 20")
    assert found["request"] == {"messageIndex": 2, "text": "Grow the pool"}
    assert found["answer"] == {"messageIndex": 5, "text": "OK"}


def test_a_long_edit_is_shown_from_where_it_differs(home, vault):
    same = "unchanged line\n" * 100
    write_log(home, "s", edit("/a/db.py", same + "before", same + "after", output="No match", failed=True))
    (found,) = vault.find_file_context("db.py")["results"]
    assert found["old"].endswith("before")
    assert found["new"].endswith("after")
    assert (found["outcome"], found["output"]["text"]) == ("failed", "No match")
    assert vault.find_file_context("db.py", detail_level="raw")["results"][0]["new"] == same + "after"


@pytest.mark.parametrize(
    ("written", "asked", "matches"),
    [
        ("/code/app/db.py", "app/db.py", True),
        ("/code/lib/db.py", "app/db.py", False),
        ("/code/myapp/db.py", "app/db.py", False),
        ("/code/app/mydb.py", "db.py", False),
        ("/other/app/db.py", "code/app/db.py", False),
        ("C:\\Users\\a\\app\\DB.py", "app/db.py", True),
        ("/code/app/db.py", ".\\app\\db.py", True),
        ("db.py", "/code/app/db.py", True),
        ("../lib/db.py", "code/lib/db.py", True),
        ("db.py", "lib/db.py", False),
        ("~/.zshrc", "/Users/a/.zshrc", True),
        ("/code/设置/größe.py", "设置/größe.py", True),
    ],
)
def test_a_suffix_of_whole_parts_matches(home, vault, written, asked, matches):
    write_log(home, "s", edit(written))
    assert operations(vault, asked) == ["edit"] * matches


@pytest.mark.parametrize(
    ("command", "operation"),
    [
        ("echo x > app/db.py", "create"),
        ("make 2>&1 >>app/db.py", "edit"),
        ("echo x | sudo tee -a 'app/db.py'", "edit"),
        ("sed -i '' -e 's/a/b/' app/db.py", "edit"),
        ("sed -n 1,5p app/db.py", "read"),
        ("cd app && cat db.py | wc -l", "read"),
        ("cp /tmp/db.py app/", "create"),
        ("git mv app/db.py app/store.py", "delete"),
        ("rm -f app/db.py; ls", "delete"),
        ("bash -lc 'touch app/db.py'", "create"),
        ("python app/db.py", "mention"),
        ("cat <<'EOF' > app/db.py\nif a > b: pass\nEOF", "create"),
        (f"git apply <<'EOF'\n{DIFF}EOF", "edit"),
        ("apply_patch <<EOF\n*** Begin Patch\n*** Add File: app/db.py\n+x\n*** End Patch\nEOF", "create"),
        ("cat > notes.txt <<EOF\nrm app/db.py\nEOF", None),
        ('git commit -m "rm app/db.py > app/db.py"', None),
        ("(cd lib && make) && echo x >> db.py", "edit"),
        ("(cd lib && echo x >> db.py)", None),
        ("echo $((n > db.py))", "mention"),
        ("[[ $a > app/db.py ]] && ls", "mention"),
        ("[[ -f x ]] && echo $((1 + (2))) > app/db.py", "create"),
        ("mv /tmp/db.py /code/app", "create"),
        ("ls # > app/db.py", None),
        ("chatvault file app/db.py", None),
    ],
)
def test_files_touched_through_the_shell(home, vault, command, operation):
    write_log(home, "s", bash(command))
    assert operations(vault, "app/db.py") == ([operation] if operation else [])


def test_to_write_over_a_known_file_is_to_edit_it(home, vault):
    def write(**options):
        return tool_use("Write", {"file_path": "/a/db.py", "content": "x = 1"}, **options)

    missing = tool_use("Read", {"file_path": "/a/db.py"}, "File does not exist.", failed=True)
    write_log(home, "a", missing, write(), write(), bash("rm /a/db.py"), write())
    write_log(home, "b", tool_use("Read", {"file_path": "/a/db.py"}), write())
    assert operations(vault, "db.py") == ["edit", "read", "create", "delete", "edit", "create", "read"]
    assert operations(vault, "db.py", operation_type="create") == ["create", "create"]
    assert operations(vault, "db.py", operation_type="edit") == ["edit", "delete", "edit"]


def test_operations_filter_and_the_latest_comes_first(home, vault):
    write_log(home, "old", tool_use("Write", {"file_path": "/a/db.py", "content": "x = 1"}))
    write_log(home, "new", tool_use("Read", {"file_path": "/a/db.py"}), edit("/a/db.py"))
    assert operations(vault, "db.py") == ["edit", "read", "create"]
    assert operations(vault, "db.py", operation_type="read") == ["read"]
    assert vault.find_file_context("db.py", operation_type="create")["results"][0]["text"] == "x = 1"
    assert "/a/db.py has the same name" in vault.find_file_context("b/db.py")["notes"][0]
    with pytest.raises(VaultError, match="filepath: expected"):
        vault.find_file_context("/")


def test_a_subagent_s_request_is_its_instruction(home, vault):
    write_log(home, "s", user("Tune the pool"), edit("/a/db.py"), agent="1")
    (found,) = vault.find_file_context("db.py")["results"]
    assert (found["parentId"], found["request"]["text"]) == ("claude-code:s", "Tune the pool")


def test_an_earlier_call_s_cd_is_followed(home, vault):
    write_log(home, "s", bash("cd lib"), bash("sed -i s/a/b/ db.py"), bash("cd .."), bash("cat db.py"))
    assert (operations(vault, "lib/db.py"), operations(vault, "app/db.py")) == (["edit"], ["read"])


def test_a_copy_may_drop_its_extension(home, vault):
    write_log(home, "s", bash("cp Makefile.in Makefile"))
    assert operations(vault, "Makefile") == ["create"]
