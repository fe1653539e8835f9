"""What `chatvault push` prints."""

import sys
from collections import defaultdict

from chatvault.cli.rendering import plural
from chatvault.cli.terminal import one_line, safe, styled, warn, with_tilde
from chatvault.store.forgotten import Gate
from chatvault.team.planning import Chosen
from chatvault.team.pushing import Report
from chatvault.team.remotes import Remote
from chatvault.team.sending import Sent
from chatvault.team.visits import owed

_TITLE_CHARS = 80
_WHO = {"private": "private", "team": "shared with the team", "stopped": "not sent"}


def print_choices(remotes: list[Remote]) -> None:
    for remote in remotes:
        pushed = remote.pushed
        count = sum(own.copy.published is not None for own in pushed.receipts.values())
        print(styled(remote.url, "bold") + safe(f" as {pushed.person}" if pushed.person else ""))
        for folder, rule in sorted(remote.choices.projects.items()):
            print(f"  {with_tilde(one_line(folder))} · {_WHO[rule]}")
        print(f"  {plural(count, 'conversation')} pushed from here; the files are in {with_tilde(remote.folder)}")
        if left := owed(remote, Gate().barrier().forgotten):
            print(styled(f"  {len(left):,} forgotten, but not yet deleted there", "note"))
    if not remotes:
        print("Nothing is chosen for any server. Start with: chatvault push URL --project DIR")


def print_report(remote: Remote, report: Report, is_dry: bool, is_whole: bool) -> None:
    by_folder: defaultdict[tuple[str, str], list[tuple[Chosen, Sent]]] = defaultdict(list)
    for chosen, sent in report.sent:
        by_folder[chosen.folder, chosen.visibility].append((chosen, sent))
    for (folder, visibility), group in sorted(by_folder.items()):
        amount = _amount([sent for _, sent in group])
        print(f"{with_tilde(one_line(folder))} · {_WHO[visibility]} · {plural(len(group), 'conversation')}, {amount}")
        for chosen, sent in group if is_dry else ():
            title = one_line(sent.title)[:_TITLE_CHARS]
            print(f"  {styled(one_line(chosen.conversation.id), 'id')} · {safe(title)} · {_amount([sent])}")
    did = ("Would send", "Would delete", "Would make") if is_dry else ("Sent", "Deleted", "Made")
    if report.removed:
        print(f"{did[1]} {plural(report.removed, 'conversation')} from the server.")
    for visibility, count in report.shared.items():
        print(f"{did[2]} {plural(count, 'conversation')} {_WHO[visibility]}.")
    unchanged = f"; {report.unchanged:,} unchanged" if report.unchanged else ""
    print(safe(f"{did[0]} {plural(len(report.sent), 'conversation')} to {remote.url}{unchanged}."))
    sys.stdout.flush()
    if is_whole and not (report.sent or report.unchanged or report.removed or report.failures):
        warn("note: No conversation of this machine is in a chosen folder. `chatvault push --list` shows those.")
    for note in report.notes:
        warn(f"note: {note}")
    if not (is_whole or is_dry):
        warn("The push was cut off. The same command goes on from here.")


def _amount(sent: list[Sent]) -> str:
    size, images, secrets = (sum(getattr(own, name) for own in sent) for name in ("size", "images", "masked"))
    parts = [
        plural(sum(own.messages for own in sent), "message"),
        plural(images, "image") if images else "",
        f"{size / 1e6:,.1f} MB" if size >= 1e5 else f"{size / 1e3:,.1f} KB",
        f"secrets masked in {secrets:,}" if secrets else "",
    ]
    return ", ".join(filter(None, parts))
