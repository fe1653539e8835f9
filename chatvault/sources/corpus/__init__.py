"""The corpus: a folder with one JSON file for each conversation."""

from chatvault.sources.corpus.source import CorpusSource

__all__ = ["CorpusSource"]
