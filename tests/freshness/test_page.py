import pytest
from streamlit.testing.v1 import AppTest

from core.errors import BynineError
from pages.freshness.site_filter import EVERYWHERE, SiteFilter
from pages.widgets import viewer
from pages.widgets.text import plain
from tests.support import lists
from tests.support.company import two_tenants
from tests.support.timeline import report


def _home():
    from pages import freshness

    freshness.page()


@pytest.fixture
def opened(monkeypatch):
    def open_as(caller, **query):
        monkeypatch.setattr(viewer, "caller", lambda: caller)
        app = AppTest.from_function(_home, default_timeout=60)
        app.query_params.update(query)
        app.run()
        assert not app.exception
        return app

    return open_as


def text(app):
    kinds = ("html", "markdown", "code", "caption", "subheader", "warning", "info")
    return "\n".join(
        each.proto.body if kind == "html" else each.value
        for kind in kinds
        for each in app.get(kind)
    )


def cards(app):
    return [each.proto.body for each in app.get("html") if "<section" in each.proto.body]


def test_a_super_user_lands_on_their_own_sites(opened, admin, super_user, legacy):
    report(admin, "2025-07-31T15:00Z", "2025-07-31T19:00Z")
    [card] = cards(opened(super_user("Singapore")))
    assert "Partial" in card and "complete to Thursday 23:00 Singapore time" in card
    two = opened(super_user("Tokyo", "London"))
    assert ["London" in card for card in cards(two)] == [True, False]
    assert two.subheader[0].value == "1 site of yours is late."
    assert [tab.label for tab in two.tabs] == ["Now", "On time"]


def test_a_regions_bookmark(opened, admin, super_user, legacy):
    report(admin, "2025-07-31T15:00Z", "2025-07-31T19:00Z")
    app = opened(super_user("London"), region="Asia")
    assert app.subheader[0].value == "1 of 2 working sites in Asia has all of yesterday's data."


def test_a_bookmark_to_a_site_that_is_gone_shows_no_other_sites_status(opened, super_user, legacy):
    app = opened(super_user("Tokyo"), site="Osaka")
    assert "There is no site" in app.warning[0].value
    assert cards(app) == []


def test_a_super_user_sees_the_cause_but_not_the_error(opened, super_user, timeline):
    timeline.tick("2025-03-11T16:00Z")
    timeline.end("feed", "2025-03-11T16:10Z", error=BynineError("quoted value"))
    said = text(opened(super_user("Singapore")))
    assert "It failed at feed" in said and "quoted value" not in said


def test_a_sites_name_stays_text(opened, super_user, define):
    define('[sites."<b>R&D</b>"]\nzone = "UTC"')
    [card] = cards(opened(super_user("<b>R&D</b>")))
    assert "&lt;b&gt;R&amp;D&lt;/b&gt;" in card and "No job delivers" in card


def test_choosing_a_place_changes_the_address(opened, super_user, legacy):
    app = opened(super_user("Tokyo"))
    app.selectbox[0].set_value(SiteFilter(region="Asia")).run()
    assert (app.query_params, len(cards(app))) == ({"region": "Asia"}, 2)
    app.selectbox[0].set_value(EVERYWHERE).run()
    assert (app.query_params, len(cards(app))) == ({"sites": "all"}, 3)


def test_a_super_users_headline_speaks_of_their_sites_alone(opened, admin, super_user, legacy):
    report(admin, "2025-08-01T07:00Z", "2025-08-01T11:00Z")
    headline = opened(super_user("Tokyo", "London")).subheader[0].value
    assert headline == "Every working site of yours has all of yesterday's data."


def test_a_site_on_a_cron_job_is_not_said_to_be_served_by_the_plan(opened, admin, legacy, define):
    define(
        '[jobs.own]\nexternal = true\ntrigger = { cron = "0 1 * * *", zone = "UTC" }\n'
        '[sites.Leeds]\nzone = "Europe/London"\njobs = ["own"]'
    )
    assert "served by the run" in text(opened(admin, site="London"))
    assert "served by the run" not in text(opened(admin, site="Leeds"))


def test_a_sites_page_says_that_its_tables_were_checked(
    opened, admin, super_user, define, tmp_path
):
    two_tenants(admin, define, tmp_path)
    theirs, admins = opened(super_user("Singapore")), opened(admin, site="Singapore")
    said = "Its extracted table was checked, and was equal to the source at 20:00 Singapore time."
    assert plain(said) in text(theirs)
    assert "Equal to the source" in lists.rows(theirs, "The tables")[0]["Checked"]
    assert "2 rows" not in str(lists.rows(theirs, "The tables"))
    assert "2 rows, equal to the source" in lists.rows(admins, "The tables")[0]["Checked"]


def test_the_first_steps_last_until_the_first_success(opened, admin, legacy):
    report(admin, "2025-07-30T15:00Z", "2025-07-30T19:00Z", failed=True)
    assert "Run it once" in text(opened(admin))
    report(admin, "2025-07-31T15:00Z", "2025-07-31T19:00Z")
    assert "Run it once" not in text(opened(admin))
