"""The rows of a session in opencode's database, and how to tell cheaply that they have changed."""

import sqlite3

import msgspec

from chatvault.sources.base import Version
from chatvault.sources.fields import Fields
from chatvault.sources.remembered import hash_of
from chatvault.sources.sqlite import columns_of, is_small
from chatvault.sources.stores import DatabaseStore, Record
from chatvault.sources.timestamps import LATEST

# Kinds of record. All but the first are named after their tables.
ANCESTOR, SESSION, MESSAGE, PART, EVENT = "ancestor", "session", "message", "part", "session_message"
MAX_ANCESTORS = 16

_SESSION_COLUMNS = ("id", "title", "directory", "parent_id", "time_created", "time_updated")
_BYTES_PER_ROW = 1500  # a guess, for sizing batches
# A record's name and owner, and the order of records.
_READING = {MESSAGE: ("id", "time_created", "id"), PART: ("id", "message_id", "id"), EVENT: ("type", "''", "seq")}


class SessionDatabase(DatabaseStore):
    """A part changes without its session's `time_updated` moving, so each row's own counts. It is stored ahead of
    `data`, which is therefore not read, except in a small database."""

    def versions(self, connection: sqlite3.Connection, only: str | None) -> dict[str, Version]:
        sessions = _sessions(connection, only)
        totals: dict[str, list[tuple[int, int, int, int]]] = {chat: [] for chat in sessions}
        small = is_small(connection)
        for table, columns in _tables(connection).items():
            updated = "CAST(time_updated AS INTEGER)" if "time_updated" in columns else "0"
            content = "digest(CAST(data AS BLOB))" if small or "time_updated" not in columns else "rowid"
            rows = connection.execute(
                f"SELECT session_id, count(*), max({updated}), sum({updated} % 1000000007), sum({content}) FROM {table}"
                + (" GROUP BY session_id" if only is None else " WHERE session_id = ? GROUP BY session_id"),
                () if only is None else (only,),
            )
            for chat, count, newest, times, contents in rows:
                totals.setdefault(str(chat), []).append((count, newest or 0, times, contents))
        return {
            chat: Version(
                sum(total[0] for total in found) * _BYTES_PER_ROW,
                min(max([0, *(total[1] for total in found)]), LATEST) * 1_000_000,
                hash_of((sessions.get(chat), found)),
            )
            for chat, found in totals.items()
        }

    def records(self, connection: sqlite3.Connection, chat: str) -> list[Record]:
        records = []
        if row := _sessions(connection, chat).get(chat):
            times = {"created": row.get("time_created"), "updated": row.get("time_updated")}
            records.append(Record(SESSION, chat, msgspec.json.encode(row | {"time": times})))
        while row and (parent := str(row.get("parent_id") or "")) and len(records) <= MAX_ANCESTORS:
            records.append(Record(ANCESTOR, parent, b""))
            row = _sessions(connection, parent).get(parent)
        for table in _tables(connection):
            name, owner, order = _READING[table]
            query = f"SELECT {name}, CAST(data AS BLOB), {owner} FROM {table} WHERE session_id = ? ORDER BY {order}"
            rows = connection.execute(query, (chat,))
            records += [Record(table, str(name), data or b"{}", str(owner)) for name, data, owner in rows]
        return records


def _sessions(connection: sqlite3.Connection, only: str | None) -> dict[str, Fields]:
    present = columns_of(connection, SESSION)
    names = [name for name in _SESSION_COLUMNS if name == "id" or name in present]
    query = f"SELECT {', '.join(names)} FROM session"
    rows = connection.execute(query) if only is None else connection.execute(f"{query} WHERE id = ?", (only,))
    return {str(row[0]): dict(zip(names, row, strict=True)) for row in rows}


def _tables(connection: sqlite3.Connection) -> dict[str, set[str]]:
    tables = {table: columns for table in _READING if (columns := columns_of(connection, table))}
    if not tables:
        raise sqlite3.DatabaseError("it has no table of messages")
    return tables
