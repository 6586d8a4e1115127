from datetime import date, timedelta
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.errors import InputError
from core.timing.windows import Window, gmt_days, last_days, merged, missing
from tests.support.clock import at

ZERO, HOUR = at("2025-01-01T00:00Z"), timedelta(hours=1)
windows = st.builds(
    lambda start, length: Window(ZERO + start * HOUR, ZERO + (start + length) * HOUR),
    st.integers(0, 30),
    st.integers(0, 10),
)


def hours(each):
    return {h for w in each for h in range((w.start - ZERO) // HOUR, (w.end - ZERO) // HOUR)}


def test_one_date_is_one_whole_gmt_day():
    day = date(2011, 7, 9)
    assert gmt_days(day, day) == Window(at("2011-07-09T00:00Z"), at("2011-07-10T00:00Z"))


def test_a_reversed_range_is_refused():
    with pytest.raises(InputError, match="reversed"):
        gmt_days(date(2011, 7, 9), date(2011, 7, 8))


def test_last_days_counts_from_the_gmt_date():
    covered = gmt_days(date(2011, 7, 9), date(2011, 7, 10))
    assert last_days(1, at("2011-07-10T22:00-05:00")) == covered


@given(st.lists(windows))
def test_merging_keeps_the_instants_and_leaves_gaps_between(given_windows):
    result = merged(given_windows)
    assert hours(result) == hours(given_windows)
    assert all(earlier.end < later.start for earlier, later in pairwise(result))


@given(windows, st.lists(windows))
def test_missing_is_what_was_wanted_and_not_delivered(wanted, delivered):
    assert hours(missing(wanted, delivered)) == hours([wanted]) - hours(delivered)
