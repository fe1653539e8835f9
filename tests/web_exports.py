"""Builds small exports of web chat products."""

import json
import zipfile

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(40))
START = 1_760_000_000


def node(parent, role, *parts, **fields):
    content = {"content_type": "text", "parts": list(parts)}
    return {"parent": parent, "message": {"author": {"role": role}, "content": content, **fields}}


def chatgpt(id, *texts, title="Chat", more=None, **fields):
    """The texts alternate between user and assistant, in the nodes n0, n1 and so on."""
    mapping = {
        f"n{n}": node(f"n{n - 1}" if n else None, ("user", "assistant")[n % 2], text, create_time=START + n)
        for n, text in enumerate(texts)
    }
    record = {"id": id, "title": title, "create_time": START, "update_time": START + len(texts)}
    return record | {"current_node": f"n{len(texts) - 1}", "mapping": mapping | (more or {})} | fields


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, value in members.items():
            archive.writestr(name, value if isinstance(value, bytes) else json.dumps(value))
    return path


def said(fields):
    return [(message["role"], message["text"]) for message in fields["messages"]]


def counts(summary):
    return tuple(summary[name] for name in ("added", "updated", "unchanged", "skipped"))
