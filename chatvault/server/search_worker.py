"""A search worker's own process. It answers searches in order, and exits the moment its input closes."""

import os
import pickle
from contextlib import suppress
from time import sleep

from chatvault.common.heap import use_one_heap
from chatvault.common.processes import from_parent, to_parent
from chatvault.errors import VaultError
from chatvault.ingest.indexer import arrival
from chatvault.server.runner import PATIENCE_SECONDS
from chatvault.server.search_workers import TOOL
from chatvault.service import Service
from chatvault.tools.replies import encode


def serve() -> None:
    use_one_heap()
    messages = from_parent()
    settings = pickle.loads(messages.get()[0])
    service = Service(settings, max_bytes=settings.max_bytes, patience=PATIENCE_SECONDS)
    while (index_status := service.indexer.status()).coverage is not None and not index_status.cache_error:
        sleep(1)
    if index_status.cache_error:
        os._exit(1)  # it would hold a second index in memory
    del index_status
    text, writes_seen = b"", 0
    while True:
        to_parent(text)
        message, arrived = messages.get()
        arguments, writes = pickle.loads(message)
        if writes != writes_seen:
            service.indexer.expect_change()
        text, writes_seen = b"", writes
        arrival.set(arrived)
        with suppress(VaultError):
            text = encode(service.run(TOOL, arguments))
