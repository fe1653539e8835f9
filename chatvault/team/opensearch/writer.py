"""Adds, replaces, shares and forgets a person's conversations.

A write takes three steps, each durable before the next: the head lists it as hidden; its documents are sent; one
conditional update of the head shows them and hides what they replace. So whenever a writer dies or loses a race,
readers see the old conversation or the new one.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain

from msgspec.structs import replace

from chatvault.common.times import now_ms
from chatvault.errors import Conflict, VaultError, quoted
from chatvault.fingerprints import text_digest
from chatvault.masking.conversations import masked_conversation, masked_messages, values_masked
from chatvault.model import Conversation, Message
from chatvault.team.opensearch.access import Access, OwnKey, Stored
from chatvault.team.opensearch.client import Action, Unavailable, attempts
from chatvault.team.opensearch.documents import Batch, Images, deletions, head_document, titles_of
from chatvault.team.opensearch.records import Head, Held, Progress, Version, Visibility, Write, decode_head, digest_of

# A writer gives up after the first. So after the second, which allows for clocks that differ, nothing more can arrive.
_WRITE_MS = 15 * 60_000
_ABANDONED_MS = 4 * _WRITE_MS
_START = Progress()


class OutOfStep(Conflict):
    """A write does not follow on from what the cluster has, or another overtook it. Nothing was changed."""

    def __init__(self, conversation_id: str, held: Held | None) -> None:
        super().__init__(f"{quoted(conversation_id)} was changed by another write meanwhile. Send it again.")
        self.held = held


class Writer:
    def __init__(self, access: Access) -> None:
        self._access = access

    def held(self, ids: Sequence[str]) -> list[Held | None]:
        """What is acknowledged of each, refreshed or not."""
        found = self._access.fetch([self._access.key(conversation_id) for conversation_id in ids])
        return [Held.of(decode_head(stored.body)) if stored.body else None for stored in found]

    def all_held(self) -> Iterator[Held]:
        """Each push begins with this, so it also clears away what the person's failed writes have left."""
        self._access.cluster.refresh()
        for key, head in self._access.own_heads():
            is_untidy = head.dead or any(map(_is_abandoned, (*head.open, *head.stopped)))
            if is_untidy and not self._access.cluster.settings.read_only:
                with suppress(VaultError):  # as on a full disk; it stays hidden, and the next push tries again
                    _HeadDocument(self._access, key).tidy()
            if held := Held.of(head):
                yield held

    def write(
        self,
        conversation: Conversation,
        messages: Sequence[Message],
        *,
        source: str,
        after: Progress = _START,
        complete: bool = True,
        visibility: Visibility | None = None,
        images: Images | None = None,
        path: str = "",
        masked_fingerprint: str = "",
        replacing: Progress | None = None,
    ) -> Held:
        """Store the messages that follow `after`; by default, a replacement. What is returned is durable.

        Nothing shows until a write is `complete`, and then within a second. Repeating a write changes nothing.
        Without a `visibility`, a conversation keeps its own, and a new one is private. `path` is a plan's.
        With `replacing`, the published messages must be those, and they are indexed again.
        """
        self._access.cluster.settings.require_writable("Writing to the team's vault")
        document = _HeadDocument(self._access, self._access.key(conversation.id), conversation.id)
        head, goal = document.head, Progress(after.count + len(messages), digest_of(messages, after.digest))
        batch, titles = Batch(document.key), Batch(document.key)
        if replacing and (head.staged or not _version_at(head, replacing)):
            raise OutOfStep(conversation.id, Held.of(head))
        if replacing or (version := _version_at(head, goal)) is None:
            new = Version(conversation, source, path, masked_values=0)
            version = new if after == _START else _version_at(head, after)
            if version is None:
                raise OutOfStep(conversation.id, Held.of(head))
            batch.add_messages(after.count, shown := masked_messages(messages), images or {})
            if version.masked_values is not None:
                digest = text_digest((own.text.encode() for own in shown), after.count, version.text_digest)
                version = replace(
                    version, masked_values=version.masked_values + values_masked(shown), text_digest=digest
                )
        version = _extended(version, batch, goal)
        version = replace(version, conversation=conversation, source=source, path=path, received_at=now_ms())
        heading = masked_conversation(conversation, version.masked_values or 0, version.text_digest)
        version.masked = None
        if heading is not conversation:
            version.masked = replace(heading, fingerprint=masked_fingerprint or heading.fingerprint)
        retitles = complete and (
            bool(replacing) or not head.published or titles_of(head.published.shown) != titles_of(heading)
        )
        if retitles:
            titles.add_titles(heading)

        def commit(now: Head) -> Head:
            if not complete:
                return _with_versions(now, now.published, version, now.titles)
            own_titles = [titles.write] * bool(titles.actions) if retitles else now.titles
            return replace(_with_versions(now, version, None, own_titles), visibility=visibility or now.visibility)

        document.transact([batch, titles], commit)
        held = Held.of(document.head)
        if held is None:  # forgotten the moment it was written
            raise OutOfStep(conversation.id, None)
        return held

    def share(self, ids: list[str], visibility: Visibility) -> list[str]:
        """Change who sees those of these that are the person's own, at once, and return their ids."""
        self._access.cluster.settings.require_writable("Changing who sees a conversation")
        return self._change(ids, lambda head: replace(head, visibility=visibility))

    def forget(self, ids: list[str]) -> list[str]:
        """Delete those of these that are the person's own, at once, and return their ids."""
        self._access.cluster.settings.require_writable("Forgetting")
        return self._change(ids, lambda head: replace(_with_versions(head, None, None, []), visibility="private"))

    def _change(self, ids: list[str], change: Callable[[Head], Head]) -> list[str]:
        changed = []
        try:
            for conversation_id in dict.fromkeys(ids):
                document = _HeadDocument(self._access, self._access.key(conversation_id), conversation_id)
                changed += [conversation_id] if Held.of(document.head) else []
                document.update(change)
                document.sweep()
        finally:
            self._access.cluster.refresh()
        return changed


class _HeadDocument:
    """One conversation's head, changed only if nobody else has changed it."""

    def __init__(self, access: Access, key: OwnKey, conversation_id: str = "") -> None:
        self._access, self.key, self._id = access, key, conversation_id
        self._stored, self.head = self._load()

    def transact(self, batches: list[Batch], commit: Callable[[Head], Head]) -> None:
        """Send the batches and commit them, unless the conversation has changed since it was read."""
        writes, before = [batch.write for batch in batches if batch.actions], _contents(self.head)

        def begin(head: Head) -> Head:
            if _contents(head) != before:
                raise OutOfStep(self._id, Held.of(head))
            return replace(head, open=[*{*head.open, *writes}])

        def finish(head: Head) -> Head:
            kept = _writes_in(head)
            if writes and kept.issuperset(writes):
                return head  # only the answer was lost
            if _contents(head) != before or not set(head.open).issuperset(writes):
                raise OutOfStep(self._id, Held.of(head))
            return commit(replace(head, open=[write for write in head.open if write not in writes]))

        def abandon(head: Head) -> Head:
            open_, stopped = ([write for write in own if write not in writes] for own in (head.open, head.stopped))
            return replace(head, open=open_, stopped=stopped, dead=[*{*head.dead, *writes} - _writes_in(head)])

        if writes:
            self.update(begin)
            self._access.cluster.client.bulk(_in_time(chain(*(batch.actions for batch in batches)), writes[0]))
        try:
            self.update(finish)
        except OutOfStep:
            self.update(abandon)
            self.sweep()
            raise
        self.sweep()

    def update(self, change: Callable[[Head], Head]) -> None:
        for _ in attempts():
            head = change(self.head)
            is_empty = not (head.published or head.staged or head.hidden)
            if stored := self._access.put(self.key, None if is_empty else head_document(self.key, head), self._stored):
                self._stored, self.head = stored, head
                return
            self._stored, self.head = self._load()
        raise Unavailable(f"{quoted(self._id)} is being changed by many writers at once. Try again later.")

    def tidy(self) -> None:
        """Stop the writes whose writers have died, and delete them."""

        def stop(head: Head) -> Head:
            old = [write for write in head.open if _is_abandoned(write)]
            return replace(head, open=[write for write in head.open if write not in old], stopped=head.stopped + old)

        self.update(stop)
        self.sweep()

    def sweep(self) -> None:
        """Delete what will never be shown. A write stays hidden for as long as more of it may arrive."""
        dead, stopped = self.head.dead, self.head.stopped
        if not (dead or stopped):
            return
        gone = {*dead, *filter(_is_abandoned, stopped)}
        self._access.cluster.client.bulk(chain(*(deletions(self.key, write) for write in (*dead, *stopped))))
        self.update(
            lambda head: replace(
                head,
                dead=[write for write in head.dead if write not in gone],
                stopped=[write for write in head.stopped if write not in gone],
            )
        )

    def _load(self) -> tuple[Stored, Head]:
        (stored,) = self._access.fetch([self.key])
        return stored, decode_head(stored.body) if stored.body else Head(self._access.person)


def _version_at(head: Head, progress: Progress) -> Version | None:
    versions = (version for version in (head.staged, head.published) if version)
    return next((version for version in versions if version.progress == progress), None)


def _extended(version: Version, batch: Batch, goal: Progress) -> Version:
    return replace(
        version,
        count=goal.count,
        digest=goal.digest,
        writes=[*version.writes, batch.write] if batch.actions else version.writes,
        size=version.size + batch.size,
        length=version.length + batch.length,
        passages=version.passages + batch.passages,
    )


def _contents(head: Head) -> list[object]:
    return [head.titles, *(version and version.writes for version in (head.published, head.staged))]


def _writes_in(head: Head) -> set[Write]:
    return set(head.titles).union(*(version.writes for version in (head.published, head.staged) if version))


def _with_versions(head: Head, published: Version | None, staged: Version | None, titles: list[Write]) -> Head:
    """What they do not use is dead, and the writes under way have lost the race."""
    new = replace(head, published=published, staged=staged, titles=titles, open=[], stopped=head.stopped + head.open)
    return replace(new, dead=[*head.dead, *_writes_in(head) - _writes_in(new)])


def _is_abandoned(write: Write) -> bool:
    return write.began < now_ms() - _ABANDONED_MS


def _in_time(actions: Iterator[Action], write: Write) -> Iterator[Action]:
    for action in actions:
        if now_ms() > write.began + _WRITE_MS:
            raise Unavailable("OpenSearch took too long over one write, which was dropped. Try again later.")
        yield action
