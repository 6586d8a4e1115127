from datetime import date, time, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.errors import InputError
from core.timing.dates import parse_date, parse_instant, parse_wall_time, show, zone_label
from core.timing.durations import about, format_duration, parse_duration
from core.timing.weeks import country_week, format_week, parse_week
from tests.support.clock import at


@pytest.mark.parametrize(
    "text",
    [
        "2025-03-25",
        "20250325",
        "2025/3/25",
        "25/03/2025",
        "3/25/2025",
        "25.3.2025",
        "25 March 2025",
        "Mar 25th, 2025",
        " 25-MAR-2025 ",
        "yesterday",
    ],
)
def test_dates_as_people_type_them(text):
    assert parse_date(text, today=date(2025, 3, 26)) == date(2025, 3, 25)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2024", "could be 1 February or 2 January"),
        ("March 2025", "not a date"),
        ("25 March", "not a date"),
        ("25/03/25", "not a date"),
        ("2025-02-30", "not a date"),
        ("2025-25-03", "not a date"),
        ("2025-03-25 10:00", "time of day"),
        ("", "not a date"),
    ],
)
def test_unclear_dates_are_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_date(text)


@pytest.mark.parametrize(
    "text",
    [
        "2025-03-09T13:00Z",
        "2025-03-09T16:00:00+03:00",
        "2025-03-09 16:00 UTC+3",
        "2025-03-09 08:00 -0500",
        "9 March 2025 1pm GMT",
        "20250309T130000Z",
        "2025-03-09 21:00",
    ],
)
def test_instants_as_people_type_them(text):
    assert parse_instant(text, "Asia/Singapore") == at("2025-03-09T13:00Z")


@pytest.mark.parametrize("text", ["2025-03-09 16:00", "2025-03-09", "2025-03-09 16:00 IST"])
def test_an_instant_with_no_clear_offset_is_refused(text):
    with pytest.raises(InputError):
        parse_instant(text)


def test_wall_times():
    assert {parse_wall_time(text) for text in ("21:30", "9:30 PM", "21.30")} == {time(21, 30)}
    assert parse_wall_time("12am") == time(0)
    for text in ("9", "24:00", "13pm", "9:75"):
        with pytest.raises(InputError):
            parse_wall_time(text)


def test_a_shown_time_carries_its_zone():
    assert show(at("2025-03-10T13:00Z"), "America/New_York") == "Mon 10 Mar 2025 09:00 New York"


@given(st.timedeltas(timedelta(), timedelta(days=999)))
def test_durations_read_back(duration):
    assert parse_duration(format_duration(duration)) == duration


def test_durations_as_people_type_and_read_them():
    assert parse_duration("1h30m") == parse_duration("1.5 hours") == timedelta(minutes=90)
    assert [about(timedelta(seconds=s)) for s in (0.42, 185, 3600, 90_061)] == [
        "0.4 s",
        "3 min 5 s",
        "1 h",
        "1 d 1 h",
    ]
    for text in ("5", "-1h", "5ms", ""):
        with pytest.raises(InputError):
            parse_duration(text)


@given(st.frozensets(st.integers(0, 6), min_size=1))
def test_weeks_read_back(days):
    assert parse_week(format_week(days)) == days


@pytest.mark.parametrize(
    ("country", "week"),
    [("EG", "Sun-Thu"), ("BD", "Sun-Thu"), ("GB", "Mon-Fri"), (None, "Mon-Fri")],
)
def test_working_weeks_come_from_the_country(country, week):
    assert format_week(country_week(country)) == week


@pytest.mark.parametrize(("zone", "label"), [("America/New_York", "New York time"), ("UTC", "UTC")])
def test_a_caption_names_a_city_s_time_but_plain_utc(zone, label):
    assert zone_label(zone) == label
