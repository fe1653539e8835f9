"""`chatvault resume`."""

import argparse
import os
import shlex
import shutil
import signal
import subprocess
import sys

from chatvault.cli.running import settings_of
from chatvault.cli.terminal import ProgressBar, ask, warn
from chatvault.config import Settings
from chatvault.errors import VaultError, quoted


def define(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="an id, a session id, or a unique prefix of either")
    parser.add_argument("--print", action="store_true", help="only print the command, for a POSIX shell")
    parser.add_argument("--here", action="store_true", help="stay in this folder instead of the session's")
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    from chatvault.setup.indexing import indexed
    from chatvault.setup.resuming import is_local_folder, resumption_of

    settings = settings_of(options)
    with ProgressBar() as bar, indexed(settings, bar.update) as index:
        session = resumption_of(settings, index.view, options.id)
    words, folder, name = session.words, None if options.here else session.folder, shlex.quote(session.id)
    for note in session.notes + ["Its folder is unknown, so it continues here."] * (not options.here and not folder):
        warn(f"note: {note}")
    if session.needs_restoring:
        _restore(settings, session.id, may_ask=sys.stdin.isatty() and not options.print)
    if folder and not (is_local_folder(folder) and folder.isprintable()):
        raise VaultError(
            f"The session's folder {quoted(folder, 200)} is gone or cannot be used. "
            f"Go to where the project is now, and run: chatvault resume --here {name}"
        )
    if options.print:
        print((f"cd {shlex.quote(folder)} && " if folder else "") + shlex.join(words))
        return 0
    # Looked up before the folder is entered, so that no file of the project can pose as the agent.
    if (program := shutil.which(words[0])) is None:
        raise VaultError(
            f"{words[0]} is not installed, or not on PATH. Install it and try again, or read the session: "
            f"chatvault show {name}"
        )
    return _become(os.path.abspath(program), words, folder or os.getcwd())


def _restore(settings: Settings, session_id: str, may_ask: bool) -> None:
    from chatvault.archive.restoring import restore

    if not (may_ask and not settings.read_only and ask("This session is only in the archive. Put it back?")):
        raise VaultError(
            f"{session_id} is only in the archive, where its agent does not look. "
            f"Put it back first: chatvault restore {shlex.quote(session_id)}"
        )
    restore(settings, session_id)


def _become(program: str, words: list[str], folder: str) -> int:
    import psutil

    env = os.environ | {"PWD": folder}
    if "OPENBLAS_NUM_THREADS" not in psutil.Process().environ():
        env.pop("OPENBLAS_NUM_THREADS", None)  # `main` set it, and it would slow whatever the agent runs
    sys.stderr.flush()
    try:
        if os.name == "nt":  # where exec would give the console back to the shell
            signal.signal(signal.SIGINT, lambda *_: None)
            return subprocess.call([program, *words[1:]], cwd=folder, env=env)
        os.chdir(folder)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execve(program, words, env)
    except OSError as error:
        raise VaultError(f"{program} cannot be started in {folder}: {error.strerror or error}") from None
