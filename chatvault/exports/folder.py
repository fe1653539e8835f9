"""Writes exported conversations into a folder, under names that are safe on every system."""

import os
import re
from base64 import b64decode
from hashlib import sha256
from urllib.parse import quote

from chatvault.errors import VaultError
from chatvault.exports.markdown import to_markdown
from chatvault.store.files import make_folder, write_file
from chatvault.store.json_text import to_json
from chatvault.store.weaving import Fields

_SLUG_CHARS = 48
_EXTENSIONS = {f"image/{kind}": kind for kind in ("png", "jpeg", "gif", "webp", "heic", "avif")}


def check_destination(folder: str, corpus_dir: str) -> None:
    inner, outer = (os.path.join(os.path.realpath(path), "") for path in (folder, corpus_dir))
    if inner.startswith(outer):
        raise VaultError(f"{folder} is in the corpus, where copies would be read as duplicates. Choose another folder.")
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise VaultError(f"{folder} is not a folder. To write one file, redirect standard output.")


def write_conversation(folder: str, fields: Fields, as_json: bool, overwrite: bool) -> bool:
    """Whether anything had to be written. Raises `VaultError`, before writing, if a different file is in the way."""
    slug = "-".join(re.findall(r"[^\W_]+", str(fields.get("localTitle") or fields["title"])[:200].lower()))
    # The hash keeps equal titles apart, and rules out reserved names such as CON.
    stem = f"{slug[:_SLUG_CHARS].rstrip('-') or 'conversation'}-{sha256(fields['id'].encode()).hexdigest()[:12]}"
    try:
        os.fsencode(stem)
    except UnicodeEncodeError:  # a locale whose file names are ASCII
        stem = stem.encode("ascii", "ignore").decode().lstrip("-")
    files: dict[str, bytes] = {}

    def link(image: Fields) -> str:
        name = f"{stem}-{len(files) + 1}.{_EXTENSIONS.get(image['mime'], 'bin')}"
        files[name] = b64decode(image["dataBase64"])
        return quote(name)

    data = to_json(fields) if as_json else to_markdown(fields, link).encode(errors="replace")
    files[f"{stem}.{'json' if as_json else 'md'}"] = data
    paths = {os.path.join(folder, name): contents for name, contents in files.items()}
    changed = [path for path, contents in paths.items() if _needs_writing(path, contents, overwrite)]
    make_folder(os.path.abspath(folder))
    for path in changed:
        write_file(path, paths[path])
    return bool(changed)


def _needs_writing(path: str, data: bytes, overwrite: bool) -> bool:
    if not os.path.lexists(path):
        return True
    if os.path.islink(path) or not os.path.isfile(path):
        raise VaultError(f"{path} is in the way, and is not a plain file.")
    with open(path, "rb") as file:
        if file.read(len(data) + 1) == data:
            return False
    if not overwrite:
        raise VaultError(f"{path} exists with other contents. --overwrite replaces it.")
    return True
