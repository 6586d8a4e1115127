from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.errors import InputError
from core.timing.triggers import cron_line, cron_starts
from core.timing.zones import clock_changes, local
from tests.support.clock import at
from tests.support.engine import job, step


def starts(line, zone, after, count):
    return [f"{each:%d %H:%M}" for each in islice(cron_starts(line, zone, at(after)), count)]


@pytest.mark.parametrize(
    ("line", "zone", "after", "expected"),
    [
        ("30 2 * * *", "America/New_York", "2026-03-07T12:00Z", ["08 07:00", "09 06:30"]),
        ("30 1 * * *", "Europe/London", "2018-10-27T12:00Z", ["28 00:30", "29 01:30"]),
        ("30 1 * * *", "Europe/Dublin", "2018-10-27T12:00Z", ["28 00:30", "29 01:30"]),
        ("30 1 * * *", "Europe/London", "2018-10-28T01:10Z", ["29 01:30"]),
        ("0 0 * * *", "America/Havana", "2018-11-03T12:00Z", ["04 04:00", "05 05:00"]),
        ("0 0 * * *", "Asia/Beirut", "2020-03-28T12:00Z", ["28 22:00", "29 21:00"]),
        ("0 9 * * *", "Africa/Casablanca", "2026-07-01T00:00Z", ["01 08:00"]),
        ("0 9 * * *", "Africa/Casablanca", "2026-10-01T00:00Z", ["01 09:00"]),
        ("*/20 2 * * *", "America/New_York", "2026-03-07T12:00Z", ["08 07:00", "09 06:00"]),
        (
            "*/30 1 * * *",
            "Europe/London",
            "2018-10-27T12:00Z",
            ["28 00:00", "28 00:30", "29 01:00"],
        ),
        ("30 * * * *", "Europe/London", "2018-10-28T00:00Z", ["28 00:30", "28 01:30", "28 02:30"]),
        ("30 * * * *", "Europe/London", "2018-03-25T00:00Z", ["25 00:30", "25 01:30", "25 02:30"]),
    ],
)
def test_clock_changes(line, zone, after, expected):
    assert starts(line, zone, after, len(expected)) == expected


@pytest.mark.parametrize("line", ["0 */2 * * *", "0 0-22/2 * * *"])
def test_every_two_hours_carries_on_across_a_gap(line):
    found = starts(line, "America/Toronto", "2023-03-12T00:00Z", 20)
    assert found == sorted(set(found))
    assert "13 04:00" in found


ZONES = ["Europe/Dublin", "America/Havana", "Australia/Lord_Howe", "Asia/Beirut", "America/Nuuk"]


@st.composite
def near_a_change(draw):
    zone = draw(st.sampled_from(ZONES))
    change = draw(st.sampled_from(clock_changes(zone, draw(st.integers(2015, 2022)))))
    return zone, datetime.fromtimestamp(change.at + 60 * draw(st.integers(-200, 100)), UTC)


@given(near_a_change(), st.integers(0, 59))
def test_a_wildcard_hour_fires_whenever_the_clock_shows_that_minute(place, minute):
    zone, after = place
    minutes = [after + timedelta(minutes=n) for n in range(1, 400)]
    found = takewhile(
        lambda each: each <= minutes[-1], cron_starts(f"{minute} * * * *", zone, after)
    )
    assert list(found) == [each for each in minutes if local(each, zone).minute == minute]


@given(near_a_change(), st.integers(0, 3), st.integers(0, 59))
def test_a_daily_line_fires_once_a_day_whenever_it_is_asked(place, hour, minute):
    zone, after = place
    line = f"{minute} {hour} * * *"
    week = list(islice(cron_starts(line, zone, after - timedelta(days=3)), 7))
    assert len({local(each, zone).date() for each in week}) == 7
    assert next(cron_starts(line, zone, after)) == min(each for each in week if each > after)


def test_shorthands_and_spacing_are_read():
    assert cron_line("@daily") == cron_line(" 0  0\t* * * ") == "0 0 * * *"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("61 * * * *", "Bad minute"),
        ("0 0 30 2 *", "Bad day-of-month"),
        ("* * * * * *", "five fields"),
        ("nightly", "five fields"),
    ],
)
def test_a_bad_line_is_refused_at_apply(define, line, said):
    trigger = f'{{ cron = "{line}", zone = "UTC" }}'
    with pytest.raises(InputError, match=rf"jobs\.j\.trigger\.cron: .*{said}"):
        define(step("a", 'sql = "select 1"') + job("j", "a", trigger=trigger))
