"""An engine's own process: `build ENGINE FOLDER DECODERS`, or `serve ENGINE FOLDER`."""

import json
import sys
import time
from importlib import import_module

from native_bench.engines import FTS5, OURS, TANTIVY

# Imported by name, so that no engine pays for another's libraries.
_MODULES = {OURS: "ours", TANTIVY: "with_tantivy", FTS5: "with_fts5"}


def main(task: str, name: str, folder: str, decoders: str = "0") -> None:
    module = import_module(f"native_bench.engines.{_MODULES[name]}")
    if task == "build":
        module.build(folder, int(decoders))
        return
    engine = module.Engine(folder)
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        start = time.perf_counter()
        answer = getattr(engine, method)(*arguments)
        print(json.dumps([1000 * (time.perf_counter() - start), answer]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
