"""A site's times carry the site's own name, and not that of its zone's city."""

import pytest

from core.services import freshness
from core.timing.dates import with_site_name
from tests.support.steps import run_now


@pytest.mark.parametrize("site", ["Islamabad", "Karachi", "Karachi North", "Kara", r"HQ (\1)"])
def test_only_the_zone_of_a_time_is_renamed_and_only_once(site):
    text = "'Karachi' failed at 09:00 Karachi time. As of 10:00:30 Karachi."
    renamed = with_site_name(text, site, "Asia/Karachi")
    assert renamed == f"'Karachi' failed at 09:00 {site} time. As of 10:00:30 {site}."
    assert with_site_name(renamed, site, "Asia/Karachi") == renamed


def test_a_sites_sentence_names_the_site(admin, define, workspace):
    define("""
        schedules.night = { at = "00:00", zone = "UTC" }
        sites.Islamabad.zone = "Asia/Karachi"
        steps.sales = { layer = "ods", select = "select 1 as n" }
        jobs.nightly = { targets = ["sales"], trigger = "plan" }
    """)
    run_now(workspace, "nightly")
    (site,) = freshness.sites(admin)
    assert "Islamabad time" in site.sentence and "Karachi" not in site.sentence
