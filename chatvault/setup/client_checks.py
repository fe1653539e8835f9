"""`doctor`'s checks of the clients: each registered server is really started."""

import os
import re
import shutil
from collections.abc import Iterator
from typing import Any

from chatvault import __version__
from chatvault.errors import VaultError
from chatvault.setup import jsonc
from chatvault.setup.background import last_failure
from chatvault.setup.clients import CLIENTS, Client, agent_settings
from chatvault.setup.files import explained, read_text
from chatvault.setup.findings import Finding
from chatvault.setup.hook_settings import EVENTS, own_hooks
from chatvault.setup.launcher import arguments_of, own_launcher
from chatvault.setup.probe import Answer, probe
from chatvault.setup.registration import NAME, Registration, Variables

# What a server can count on when its client is started from the desktop, or passes on only the basics.
_BASICS = re.compile(
    r"HOME|LOGNAME|PATH|PATHEXT|SHELL|TERM|USER|LANG|LC_\w+|TMPDIR|TE?MP|XDG_\w+|(LOCAL)?APPDATA|HOME(DRIVE|PATH)"
    r"|SYSTEM(DRIVE|ROOT)|USER(NAME|PROFILE)|PROCESSOR_ARCHITECTURE"
)
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_IN_PROJECTS = ("aider", "recorder")  # found by working directory, so servers differ in them
_MEND = "Mend the file, or copy a backup from ~/.chatvault/backups over it."


class ClientChecks:
    def __init__(self, sources: set[tuple[str, str]] | None) -> None:
        """`sources` are those that this process reads, if that is known."""
        self._sources = sources
        self._answers: dict[str, Answer | VaultError] = {}

    def run(self) -> Iterator[Finding]:
        installed = [(name, client, file) for name, client in CLIENTS.items() for file in client.files()]
        for name, client, file in installed:
            yield from self._check(name, client, file)
        if not installed:
            yield Finding("note", "Clients", "none was found", "Install one, then run: chatvault setup")

    def _check(self, name: str, client: Client, file: str) -> Iterator[Finding]:
        title, setup = client.title, f"chatvault setup --client {name}"
        try:
            with explained(file):
                entry = Registration(client, file, own_launcher(), Variables()).entry(read_text(file))
        except VaultError as error:
            yield Finding("problem", title, str(error), _MEND)
            return
        if entry is None:
            yield Finding("note", title, f"not registered in {file}", setup)
        elif entry.get("disabled") is True or entry.get("enabled") is False:
            yield Finding("note", title, f"switched off in {file}", f"Switch {NAME} on in {title}'s list of servers.")
        elif "command" not in entry:
            yield Finding("note", title, f"its entry in {file} has no command to start", "Check it in the client.")
        else:
            yield from self._check_entry(client, file, entry, setup)

    def _check_entry(self, client: Client, file: str, entry: dict[str, Any], setup: str) -> Iterator[Finding]:
        title, words = client.title, [_expanded(str(word)) for word in (entry["command"], *entry.get("args", []))]
        if any("${" in word for word in words):
            yield Finding("note", title, f"its entry in {file} has variables that only it knows", "Check it there.")
            return
        is_ours, edit = arguments_of(words) is not None, f"Correct the {NAME} entry in {file}"
        replace = setup if is_ours else f"{edit}, or delete it and run: {setup}"
        answer = self._ask(client, words, entry)
        if isinstance(answer, VaultError):
            has_started = shutil.which(words[0]) and not re.search("cannot be started|No module named", str(answer))
            yield Finding("problem", title, str(answer), f"{edit}." if is_ours and has_started else replace)
            return
        yield Finding("ok", title, f"starts in {answer.seconds:.1f} s and offers {answer.tools} tools")
        if answer.version != __version__:
            yield Finding("note", title, f"runs version {answer.version}, and this is {__version__}", replace)
        if is_ours and not os.path.isabs(words[0]) and not client.has_shell_variables:
            yield Finding("note", title, f"may not find {words[0]} without your shell's PATH", setup)
        if lacking := [key for key in client.extras if "timeout" in key and key not in entry]:
            yield Finding("note", title, f"may give up on a slow start, as its entry has no {lacking[0]}", replace)
        if unseen := sorted(
            path for kind, path in (self._sources or set()) - answer.sources if kind not in _IN_PROJECTS
        ):
            fix = f"If it should, set the same variables in the entry's env in {file}"
            yield Finding("note", title, f"its server does not read {', '.join(unseen)}", fix)

    def _ask(self, client: Client, words: list[str], entry: dict[str, Any]) -> Answer | VaultError:
        """Entries that come to the same are started once."""
        env = {key: value for key, value in os.environ.items() if client.has_shell_variables or _BASICS.fullmatch(key)}
        env |= {key: _expanded(str(value)) for key, value in entry.get("env", {}).items()}
        cwd = os.path.expanduser(_expanded(str(entry.get("cwd") or "~")))
        if (key := repr((words, env, cwd))) not in self._answers:
            try:
                self._answers[key] = probe(words, env, os.path.expanduser("~") if "${" in cwd else cwd)
            except VaultError as error:
                self._answers[key] = error
        return self._answers[key]


def check_hooks() -> Iterator[Finding]:
    path, subject, setup = agent_settings("claude-code"), "Claude Code hooks", "chatvault setup --hooks"
    try:
        with explained(path):
            hooks = own_hooks(text := read_text(path))
    except VaultError as error:
        yield Finding("problem", subject, str(error), _MEND)
        return
    programs = {os.path.expanduser(os.path.expandvars(hook.words[0])) for hook in hooks}
    if missing := sorted(program for program in programs if not shutil.which(program)):
        yield Finding("problem", subject, f"{missing[0]} was not found", setup)
    elif hooks and jsonc.parse(text).get("disableAllHooks") is True:
        yield Finding("note", subject, "switched off by disableAllHooks", f"Take that setting out of {path}")
    elif hooks and (failure := last_failure()):
        fix = "Remove the cause. The work is tried again when the next session ends."
        yield Finding("problem", subject, f"their last run failed: {failure}", fix)
    elif hooks:
        yield Finding("ok", subject, " and ".join(event for event in EVENTS if any(h.event == event for h in hooks)))


def _expanded(text: str) -> str:
    def value(found: re.Match[str]) -> str:
        known = os.path.expanduser("~") if found[1] == "userHome" else os.environ.get(found[1], found[2])
        return found[0] if known is None else known

    return _VARIABLE.sub(value, text)
