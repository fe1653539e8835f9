"""The scripts in real shells, where those are installed."""

import os
import shutil
import subprocess

import pytest

CASES = {
    "chatvault doc": "doctor",
    "chatvault setup --dry": "--dry-run",
    "chatvault setup --client gem": "gemini-cli",
    "chatvault search --sort new": "newest",
    "chatvault hook session-e": "session-end",
    "chatvault corpus_st": "corpus_status",
    "chatvault import exp": "export.zip",
}
# Each takes the script and the lines, and prints what the shell offers for each line.
DRIVERS = {
    "bash": """
        source "$1"; shift
        function=$(complete -p chatvault); function=${function##*-F }
        for line; do
            COMP_LINE=$line COMP_POINT=${#line} COMP_WORDS=($line); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            ${function%% *} chatvault "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD-1]}"
            echo "${COMPREPLY[@]}"
        done""",
    "fish": """
        source $argv[1]
        for line in $argv[2..]
            echo (complete -C $line | string split -f1 \\t)
        end""",
    # zsh completes only in its line editor, so the lines are typed into a terminal.
    "zsh": """
        zmodload zsh/zpty
        zpty shell ${commands[zsh]} -fi
        zpty -w shell "fpath+=${1:h}; autoload compinit; compinit -uD"
        zpty -w shell "chatvault() { print -r -- \\${@[-1]} >> offered }"
        for line in ${@[2,-1]}; zpty -w shell "$line"$'\\t'
        zpty -w shell exit
        zpty -r shell > /dev/null
        cat offered""",
}


@pytest.mark.parametrize("shell", DRIVERS)
def test_commands_flags_choices_tools_and_files_are_completed(shell, run, put, stand_in, monkeypatch):
    stand_in("chatvault", "")
    monkeypatch.setenv("PATH", os.pathsep.join([os.environ["PATH"], os.environ["ORIGINAL_PATH"]]))
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    open("export.zip", "w").close()
    script, driver = put("functions/_chatvault", run("completion", shell).out), put("driver", DRIVERS[shell])
    result = subprocess.run([shell, driver, script, *CASES], capture_output=True, text=True, timeout=120, check=False)
    assert result.stdout.splitlines() == list(CASES.values()), result.stderr
