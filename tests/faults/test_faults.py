import pytest

from tests.faults import storm


@pytest.mark.parametrize("store", ["sqlite", "postgresql"])
def test_a_short_storm_loses_nothing(store):
    counts = storm.run(store, kills=4, seed=1)
    assert counts["Kills"] == 4
    assert counts["Packages checked"] > 0
