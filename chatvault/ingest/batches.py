"""Reads a batch of files into one segment. Runs in a worker process, or in place for a small batch."""

import os
import time
from array import array
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

from msgspec import structs

from chatvault.errors import Unreadable, reason_of
from chatvault.index.builder import SegmentBuilder
from chatvault.index.entries import Entry
from chatvault.ingest.exclusions import excluded_entry, with_exclusions
from chatvault.ingest.plan import (
    SMALL_LOG_BYTES,
    Job,
    Report,
    content_check,
    inode_of,
    is_young,
    source_named,
    stamp_of,
    whole_check,
)
from chatvault.ingest.titles import with_title
from chatvault.masking import mask_text
from chatvault.masking.conversations import Heading, masked_conversation, masked_messages
from chatvault.sources.base import Piece, Resume, Source, Stat
from chatvault.sources.forget_list import Exclusions
from chatvault.sources.registry import CORPUS

READ_FIRST_BYTES = 40_000_000
_KEPT_PROBLEMS = 100


class _Reading(NamedTuple):
    """A file that has been read. Its entry can be completed once its messages are masked."""

    job: Job
    source: Source
    entry: Entry
    previous: Entry | None
    last: Piece | None
    origins: bytes
    exclusions: Exclusions | None


def read_batch(jobs: list[Job]) -> tuple[Report, Callable[[], bytes]]:
    """The report is known before the segment is built, which the returned function does."""
    # Each line of a log depends on those before it, so only one worker can read in it at a time. The less it does
    # before its report, the sooner the next can start.
    builder, report = SegmentBuilder(held_bytes=READ_FIRST_BYTES * (jobs[0].cost > READ_FIRST_BYTES)), Report()
    done: list[Entry | _Reading] = []

    def add_entries() -> None:
        builder.flush()
        builder.entries += [own if isinstance(own, Entry) else _completed(own, builder, report) for own in done]
        done.clear()

    for job in jobs:
        if builder.is_full:
            break
        report.started += 1
        source, path = source_named(job.source, os.fsdecode(job.root)), os.fsdecode(job.path)
        entry = Entry(job.serial, job.serial, job.serial, job.source, job.root, job.path, stamp=1, mtime=job.mtime)
        try:
            # Taken before reading, so that a change during the read shows as a change afterwards.
            stat = source.stat(path)
            entry.stamp = stamp_of(stat)
            with source.open(path) as file:
                done.append(_read(job, source, file, stat, entry, builder, report))
        except (FileNotFoundError, NotADirectoryError):
            report.vanished.append(job.path)
        except OSError as error:
            # The fault may pass without the file changing. Checking an unsettled file costs one `open` a sweep.
            done.append(structs.replace(_failed(entry, reason_of(error)), check=0))
            report.unsettled.append(job.serial)
        if builder.is_worth_flushing:
            add_entries()
    add_entries()
    return report, builder.finish


def _read(
    job: Job, source: Source, file: BinaryIO, stat: Stat, entry: Entry, builder: SegmentBuilder, report: Report
) -> Entry | _Reading:
    young = is_young(stat, time.time_ns())
    previous = job.previous if job.previous and _only_grew(job.previous, file, stat) else None
    resume, origins = None, array("Q", job.origins if previous else b"")
    if previous:
        entry = structs.replace(previous, serial=job.serial, problems=[*previous.problems])
        resume = Resume(previous.offset, previous.state, set(origins))
    entry.stamp, entry.size, entry.inode = stamp_of(stat), stat.st_size, inode_of(stat)
    entry.mtime = stat.st_mtime_ns // 1_000_000
    if young or source.appends:
        entry.check = content_check(file, stat.st_size, source.appends)
    if source.appends and stat.st_size > SMALL_LOG_BYTES:
        entry.whole = whole_check(
            file, stat.st_size, (previous.size, previous.whole) if previous and previous.whole else (0, 0)
        )
    elif source.may_hide_changes:
        entry.whole = whole_check(file, None)
    if young:
        report.unsettled.append(job.serial)
    if entry.held_by:
        return excluded_entry(entry, entry.held_by)

    exclusions = job.exclusion_loader.exclusions() if job.exclusion_loader else None
    piece = None
    try:
        for piece in _pieces(source, file, os.fsdecode(job.path), resume):
            if exclusions and (rule := exclusions.rule_against(piece.conversation)):
                return excluded_entry(entry, rule)
            builder.add_messages(entry.owner, entry.message_count, piece.messages, entry)
            origins.extend([message.origin for message in piece.messages])
            _absorb(entry, piece)
            if builder.is_full and source.appends and piece.offset < stat.st_size and piece.unfinished_line is None:
                entry.stamp = 0
                break
    except Unreadable as error:
        report.titles_may_change |= source.appends
        return _failed(entry, str(error))
    if piece and previous is None:
        # Now, so that a conversation is one stretch of the segment.
        titles = structs.replace(entry, conversation=piece.conversation).titles
        builder.add_titles(job.serial, list(dict.fromkeys(map(mask_text, titles))))
    return _Reading(job, source, entry, previous, piece, origins.tobytes() if entry.stamp == 0 else b"", exclusions)


def _completed(reading: _Reading, builder: SegmentBuilder, report: Report) -> Entry:
    job, source, entry, previous, last, origins, exclusions = reading
    if last:
        _mask_heading(entry, last)
    entry = with_exclusions(entry, exclusions) if exclusions else entry
    entry.listed = entry.conversation is not None and (entry.message_count > 0 or source.name == CORPUS)
    before = previous.conversation if previous else None
    if previous and before and previous.stand_in_title is not None:
        entry.stand_in_title = None
        entry = with_title(entry, before.title)
    if previous and entry.titles != previous.titles:
        entry.title_owner = job.serial
        builder.add_titles(job.serial, entry.titles)
    if entry.conversation and entry.conversation.preambles != (before and before.preambles):
        report.titles_may_change = True
    if source.appends:
        offered = [found.titles_for_records if found else () for found in (before, entry.conversation)]
        report.titles_may_change |= previous is None or previous.stamp == 0 or offered[0] != offered[1]
    if entry.stamp == 0:
        cost = int((entry.size - entry.offset) * source.text_share)
        report.rest = Job(job.source, job.root, job.path, cost, job.mtime, entry, origins)
    return entry


def _mask_heading(entry: Entry, piece: Piece) -> None:
    written, entry.written = piece.conversation, None
    entry.conversation = shown = written and masked_conversation(written, entry.masked_values, entry.text_digest)
    if written and shown and shown is not written:
        entry.written = Heading.of(written)
        if piece.fingerprint_with:
            shown.fingerprint = piece.fingerprint_with(shown, masked_messages(piece.messages))


def _only_grew(previous: Entry, file: BinaryIO, stat: Stat) -> bool:
    grew = stat.st_size > previous.size or (previous.stamp == 0 and stat.st_size == previous.size)
    return (
        grew
        and stat.st_size >= previous.offset
        and inode_of(stat) == previous.inode
        and content_check(file, previous.size, is_log=True) == previous.check
    )


def _pieces(source: Source, file: BinaryIO, path: str, resume: Resume | None) -> Iterator[Piece]:
    try:
        yield from source.read(file, path, resume)
    except (OSError, Unreadable):
        raise
    except Exception as error:  # one file that trips a reader must not stop all others
        raise Unreadable(f"the reader failed on it, which is a bug in chatvault: {error!r}") from error


def _absorb(entry: Entry, piece: Piece) -> None:
    entry.message_count += len(piece.messages)
    entry.offset, entry.state = piece.offset, piece.state
    entry.problems += piece.problems[: _KEPT_PROBLEMS - len(entry.problems)]
    entry.problem_count += len(piece.problems)
    entry.damage_count += sum(problem.kind == "damaged" for problem in piece.problems)
    entry.unfinished_line = piece.unfinished_line


def _failed(entry: Entry, reason: str) -> Entry:
    """An entry that owns no messages: run owners are positive, and the partial reading's are left without one."""
    return Entry(
        entry.serial,
        0,
        0,
        entry.source,
        entry.root,
        entry.path,
        entry.stamp,
        entry.mtime,
        size=entry.size,
        check=entry.check,
        error=reason,
    )
