import time
from datetime import UTC, datetime, timedelta

import pytest
from histories import found, write_conversation

from chatvault import VaultError


def passing(vault, **filters):
    """Search and list must agree."""
    listed = [item["id"] for item in vault.list_conversations(order="oldest_first", **filters)["conversations"]]
    assert found(vault, "word", sort="newest", **filters) == listed[::-1]
    return "".join(listed)


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        ("2026-10-01", "2026-10-01", "bc"),
        ("2026-10-01", None, "bcd"),
        (None, "2026-09-30", "a"),
        ("20261001", "20261001", "bc"),
        ("2026-W40-4", "2026-W40-4", "bc"),
        ("2026-10-01+02:00", "2026-10-01+02:00", "ab"),
        ("2026-10-01+0200", "2026-10-01+02", "ab"),
        ("2026-10-01-05:00", "2026-10-01-05:00", "cd"),
        ("2026-10-01T02:00:00+02:00", "2026-10-01 12:00", "b"),
        ("2026-10-01T00:00:00.001Z", None, "cd"),
        ("2026-09", "2026-09", "a"),
        ("2026", "9999-12", "abcd"),
    ],
)
def test_dates_include_the_whole_period_named(corpus, vault, start, end, expected):
    times = ["09-30T23:59:59.999", "10-01T00:00:00", "10-01T23:59:59.999", "10-02T00:00:00"]
    for name, moment in zip("abcd", times, strict=True):
        write_conversation(corpus, name, "word", updatedAt=f"2026-{moment}Z")
    assert passing(vault, date_from=start, date_to=end) == expected


@pytest.mark.parametrize("text", ["yesterday", "01/02/2026", "2026-02-30", "2026-13", "2026-W40", "1790856000"])
def test_a_date_that_is_not_one_is_refused(vault, text):
    with pytest.raises(VaultError, match=f"date_to: expected an ISO 8601 date.*{text}"):
        vault.list_conversations(date_to=text)


@pytest.fixture(params=["EAST-14", "WEST+11"])
def far_zone(request):
    if not hasattr(time, "tzset"):
        pytest.skip("the time zone cannot be changed here")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("far_zone")
def test_timeframes_are_in_local_time(corpus, vault):
    midnight = datetime.now(UTC).astimezone().replace(hour=0, minute=0, second=0, microsecond=0)
    for name, days, seconds in zip("abcdefgh", (30, 30, 7, 1, 1, 0, 0, -1), (1, 0, 0, 1, 0, 1, 0, 0), strict=True):
        write_conversation(corpus, name, "word", updatedAt=(midnight - timedelta(days, seconds)).isoformat())
    timeframes = ("today", "yesterday", "week", "month")
    assert [passing(vault, timeframe=name) for name in timeframes] == ["g", "ef", "cdefg", "bcdefg"]
    assert passing(vault, timeframe="week", date_from=midnight.isoformat()) == "g"


def test_text_filters_see_through_unicode_spellings(corpus, vault):
    write_conversation(corpus, "a", "word", title="Le\xa0Cafe\u0301", project="/code/café")
    assert passing(vault, title="le café") == passing(vault, project="cafe\u0301") == "a"


def test_text_filters_and_their_notes(corpus, vault):
    write_conversation(corpus, "a", "word", title="Große Reise", project="/code/Shop", updatedAt="2026-01-01")
    write_conversation(corpus, "b", "word", platform="chatgpt", localTitle="My name")
    assert (
        passing(vault, platform="claude") == passing(vault, title="GROSSE r") == passing(vault, project="shop") == "a"
    )
    assert passing(vault, title="my NAME") == "b"
    assert passing(vault, platform="Claude") == passing(vault, platform="chat") == ""
    assert "chatgpt, claude" in vault.search_conversations("word", platform="chat")["notes"][0]
    assert "together" in vault.list_conversations(platform="chatgpt", project="shop")["notes"][0]
