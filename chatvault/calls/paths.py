"""Paths as transcripts write them: from any system, with either slash, and never looked up on this machine."""


def parts_of(path: str) -> list[str]:
    parts = path.replace("\\", "/").split("/")
    if "." not in parts and ".." not in parts:
        return list(filter(None, parts))
    kept: list[str] = []
    for part in parts:
        if part == "..":
            del kept[-1:]
        elif part and part != ".":
            kept.append(part)
    return kept


def is_absolute(path: str) -> bool:
    return path.startswith(("/", "\\", "~")) or path[1:2] == ":"


def joined(folder: str | None, path: str) -> str:
    return path if not folder or is_absolute(path) else f"{folder}/{path}"


def relative(path: str, folder: str | None) -> str:
    """One short spelling of a path, however it was written."""
    if folder and path.startswith(f"{folder}/") and "/." not in path and "\\" not in path:
        return path[len(folder) :].lstrip("/")
    whole, base = parts_of(joined(folder, path)), parts_of(folder or "")
    inside = bool(base) and len(whole) > len(base) and whole[: len(base)] == base
    return "/".join(whole[len(base) :]) if inside else path
