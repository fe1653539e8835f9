"""Signs in to a team's server, and learns what the person has there."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

from chatvault.errors import VaultError, quoted
from chatvault.store.forgotten import VERSION, Barrier, ForgetList, Forgetting, Gate
from chatvault.team.client import Client, WrongToken, require_consent
from chatvault.team.protocol import Copy, Listing
from chatvault.team.remotes import Remote
from chatvault.team.tokens import hash_of, id_of, is_token

TOKEN_VARIABLE = "CHATVAULT_TEAM_TOKEN"
Ask = Callable[[str], str | None]  # asks the person for a server's token; None if there is nobody to ask


class Visit:
    """Only who holds the remote's lock may change anything."""

    def __init__(self, remote: Remote, client: Client, listing: Listing) -> None:
        self.remote, self.client, self.person = remote, client, listing.person
        self.copies = {copy.id: copy for copy in listing.copies}

    def remove(self, ids: Sequence[str]) -> int:
        """Delete these from the server, and only then their receipts. Returns how many were there."""
        count = self.client.forget(ids)
        for name in ids:
            self.copies.pop(name, None)
            self.remote.pushed.receipts.pop(name, None)
        return count

    def obey(self, gate: Gate) -> int:
        """Delete what is forgotten. Returns how many there were."""
        pushed, forgotten = self.remote.pushed, gate.barrier().forgotten
        count = self.remove(owed(self.remote, forgotten, self.copies.values()))
        pushed.obeyed = list(map(_name_of, forgotten.entries))
        self.remote.save_receipts()
        self.remote.is_new = False
        return count


@contextmanager
def visiting(remote: Remote, ask: Ask, *, is_named: bool, remembers: bool) -> Iterator[Visit]:
    """The variable's token goes only to a server that the person has just named, or that has accepted it before."""
    require_consent(remote)
    given = os.environ.get(TOKEN_VARIABLE, "").strip()
    offers: list[tuple[str, Callable[[], str | None]]]
    if given and (is_named or id_of(hash_of(given)) == remote.pushed.token_id):
        offers = [(TOKEN_VARIABLE, lambda: given)]
    else:
        offers = [(remote.token_file, remote.saved_token), ("", lambda: ask(remote.url))]
    trouble = f"There is no token for {remote.url}. Set {TOKEN_VARIABLE}, or run `chatvault push` in a terminal."
    for place, offer in offers:
        if not (token := offer()):
            continue
        if not is_token(token):  # it may be a password for something else
            trouble = f"{place or 'That'} is not a personal token, which is cvt_ and 48 more characters."
            continue
        with closing(Client(remote, token)) as client:
            try:
                listing = client.listing()
            except WrongToken as error:
                trouble = f"{error} It came from {place or 'the prompt'}."
                continue
            _require_same_person(remote, listing.person)
            remote.pushed.person, remote.pushed.token_id = listing.person, id_of(hash_of(token))
            if remembers and not place:
                remote.save_token(token)
            yield Visit(remote, client, listing)
            return
    raise VaultError(trouble)


def owed(remote: Remote, forgotten: ForgetList, listed: Iterable[Copy] = ()) -> list[str]:
    """The ids that are forgotten and that the server has yet to delete, among the receipts and what it has `listed`."""
    # An entry covers what other machines had pushed when it was made. Later, the same id may mean something else.
    every = Barrier(forgotten)
    recent = Barrier(ForgetList(VERSION, [] if remote.is_new else unobeyed(remote, forgotten)))
    pushed = {name for name, receipt in remote.pushed.receipts.items() if every.bars(receipt.copy.conversation)}
    return sorted(pushed.union(copy.id for copy in listed if recent.bars(copy.conversation)))


def unobeyed(remote: Remote, forgotten: ForgetList) -> list[Forgetting]:
    obeyed = set(remote.pushed.obeyed)
    return [entry for entry in forgotten.entries if _name_of(entry) not in obeyed]


def _name_of(entry: Forgetting) -> str:
    return f"{entry.key:016x}"


def _require_same_person(remote: Remote, person: str) -> None:
    """Another's listing would make it seem that nothing is left to forget."""
    if remote.pushed.person not in (None, person):
        raise VaultError(
            f"The token is {quoted(person)}'s, and this machine pushes to {remote.url} as "
            f"{quoted(remote.pushed.person)}. To start anew as another person, delete {remote.folder}."
        )
