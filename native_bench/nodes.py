"""Runs a scratch OpenSearch cluster on loopback, for tests and measurements.

    micromamba create --prefix /opt/opensearch --channel conda-forge opensearch=3.5
    python -m native_bench.nodes /opt/opensearch --nodes 2

It prints the value for CHATVAULT_OPENSEARCH_URL, and runs until it is interrupted. The data is deleted then.
"""

import argparse
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

_START_SECONDS = 240
_NOBODY = 65534  # OpenSearch refuses to run as root
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Node:
    def __init__(self, prefix: Path, folder: Path, port: int, settings: dict[str, object], jvm: list[str]) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self._prefix, self._home, self._folder = prefix, prefix / "libexec" / "opensearch", folder
        self._process: subprocess.Popen[bytes] | None = None
        self._identity: dict[str, Any] = {}
        (self._home / "plugins").mkdir(exist_ok=True)  # the conda package lacks it
        shutil.copytree(self._home / "config", folder / "config")
        (folder / "tmp").mkdir()
        # The stock options write logs into the installation.
        stock = (folder / "config" / "jvm.options").read_text().splitlines()
        options = [line for line in stock if not any(sign in line for sign in ("logs/", "HeapDump", "-Xms", "-Xmx"))]
        (folder / "config" / "jvm.options").write_text("\n".join([*options, *jvm, ""]))
        settings = settings | {"http.port": port, "path.data": str(folder / "data"), "path.logs": str(folder / "logs")}
        (folder / "config" / "opensearch.yml").write_text(
            "".join(f"{name}: {json.dumps(value)}\n" for name, value in settings.items())
        )
        if os.geteuid() == 0:
            self._identity = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
            for path in (folder, *folder.rglob("*")):
                os.chown(path, _NOBODY, _NOBODY)

    def start(self) -> None:
        """Returns at once; `Nodes.wait` waits. A node that ran before finds its data."""
        variables = {
            "PATH": os.environ["PATH"],
            "OPENSEARCH_JAVA_HOME": str(self._prefix / "lib" / "jvm"),
            "OPENSEARCH_PATH_CONF": str(self._folder / "config"),
            "OPENSEARCH_TMPDIR": str(self._folder / "tmp"),
        }
        with (self._folder / "output.log").open("ab") as log:
            self._process = subprocess.Popen(
                [self._home / "bin" / "opensearch"],
                env=variables,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._identity,
            )

    def kill(self) -> None:
        """Without warning, as a crash would."""
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None

    @property
    def is_started(self) -> bool:
        if self._process and self._process.poll() is not None:
            raise RuntimeError("OpenSearch stopped:\n" + (self._folder / "output.log").read_text()[-3000:])
        return self._process is not None


class Nodes(list[Node]):
    """Only the first manages the cluster, since two nodes cannot outvote each other. Any other may be killed."""

    @property
    def url(self) -> str:
        return ",".join(node.url for node in self)

    def wait(self, status: str = "yellow") -> None:
        """Until the started nodes are one cluster of this health, and each of them answers."""
        deadline = time.monotonic() + _START_SECONDS
        while time.monotonic() < deadline:
            started = [node for node in self if node.is_started]
            with suppress(OSError):
                for node in started:
                    goal = f"wait_for_nodes={len(started)}&wait_for_status={status}&timeout=5s"
                    _direct.open(f"{node.url}/_cluster/health?{goal}", timeout=40).close()
                return
            time.sleep(0.3)
        raise RuntimeError(f"OpenSearch was not {status} within {_START_SECONDS} seconds")


@contextmanager
def running(prefix: str | Path, count: int = 1, heap: str = "1g", is_brief: bool = False) -> Iterator[Nodes]:
    """`prefix` is the conda environment that holds OpenSearch. Nodes that are `is_brief` suit tests, not timings."""
    # In a node's first minutes, the optimising compiler takes about as much CPU time as all its work.
    jvm = [f"-Xms{heap}", f"-Xmx{heap}", *["-XX:TieredStopAtLevel=1"] * is_brief]
    ports = _free_ports(2 * count)
    common = {
        "cluster.name": f"scratch-{ports[0]}",
        "network.host": "127.0.0.1",
        "discovery.seed_hosts": [f"127.0.0.1:{ports[count]}"],
        "cluster.initial_cluster_manager_nodes": ["node-0"],
        "cluster.routing.allocation.disk.threshold_enabled": False,
    }
    with tempfile.TemporaryDirectory(prefix="opensearch-") as folder, ExitStack() as stack:
        os.chmod(folder, 0o711)
        nodes = Nodes()
        for number in range(count):
            own = {
                "node.name": f"node-{number}",
                "node.roles": ["data"] if number else ["cluster_manager", "data"],
                "transport.port": ports[count + number],
            }
            nodes.append(Node(Path(prefix).resolve(), Path(folder, str(number)), ports[number], common | own, jvm))
            stack.callback(nodes[-1].kill)
            nodes[-1].start()
        nodes.wait()
        yield nodes


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prefix", help="the conda environment that holds OpenSearch")
    parser.add_argument("--nodes", type=int, default=1)
    parser.add_argument("--heap", default="1g", help="of each node")
    args = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with suppress(KeyboardInterrupt), running(args.prefix, args.nodes, args.heap) as nodes:
        print(nodes.url, flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
