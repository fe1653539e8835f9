"""Errors whose message is written for the person, or the model, who has to act on it."""


class VaultError(Exception):
    """A request could not be carried out. The message says why, and what to try."""


class UsageError(VaultError):
    """The command line was used wrongly."""


class UnknownTool(UsageError):
    """No tool has this name."""


class Unreadable(VaultError):
    """A file is not in the format its source expects. The message gives the cause, without the path."""


class CacheDamaged(VaultError):
    """Part of the cached index fails its checksum. The index is rebuilt."""


def quoted(value: object, limit: int = 80) -> str:
    """A caller's value for use in a message: short, and with control characters escaped."""
    text = repr(value[: limit + 1] if isinstance(value, str) else value)
    return text if len(text) <= limit else text[:limit] + "…"
