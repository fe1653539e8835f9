"""Corrects typos by the embedded index's rules, to words that the caller's own view holds."""

from chatvault.opensearch.access import Lens
from chatvault.opensearch.excerpts import vocabulary_of
from chatvault.opensearch.matching import matchers_of, take_census
from chatvault.opensearch.queries import all_of
from chatvault.opensearch.shelf import LISTED
from chatvault.search.query import Word
from chatvault.search.terms import Terms
from chatvault.search.typos import MOST_TYPOS, corrections, may_be_typo


def correct(lens: Lens, unused: list[Word], is_filtered: bool) -> dict[str, str]:
    """`unused` are the words that no conversation within the filters holds."""
    suspects = [word for word in unused if word.is_simple and may_be_typo(word.folded)]
    if suspects and is_filtered:
        terms = Terms()
        terms.add_words(suspects, inexact=True)
        holders = take_census(lens, LISTED, [matcher.brief for matcher in matchers_of(terms)]).holders
        known = {term.text for term, count in zip(terms.terms, holders, strict=True) if count}
        suspects = [word for word in suspects if word.text not in known]
    typos = list(dict.fromkeys(word.folded for word in suspects))
    if not 0 < len(typos) <= MOST_TYPOS:
        return {}

    def count_uses(candidates: Terms) -> list[int]:
        uses: list[int] = take_census(lens, all_of(), [own.brief for own in matchers_of(candidates)]).holders.tolist()
        return uses

    return corrections(vocabulary_of(lens.spellings_near(typos)), typos, count_uses)
