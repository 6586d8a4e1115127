from datetime import date

import pytest
from streamlit.testing.v1 import AppTest

from core.services import shortfalls
from tests.support import lists
from tests.support.classic import CLASSIC


def run_page(module, function):
    from importlib import import_module

    getattr(import_module(module), function)()


@pytest.fixture
def open_page(monkeypatch, admin):
    monkeypatch.setattr("pages.widgets.navigation.page_link", lambda *_, **__: None)

    def run(module, function="page", caller=admin, **query):
        monkeypatch.setattr("pages.widgets.viewer.caller", lambda: caller)
        app = AppTest.from_function(run_page, args=(module, function), default_timeout=90)
        app.query_params.update(query)
        assert not app.run().exception
        return app

    return run


def said(app):
    return "\n".join(each.value for each in [*app.markdown, *app.info, *app.error, *app.caption])


def labelled(elements, label):
    return next(each for each in elements if each.label.startswith(label))


@pytest.mark.parametrize("module", ["pages.coverage", "pages.seasons"])
def test_with_no_plan_a_page_says_what_to_do(open_page, module):
    assert "Add your sites" in said(open_page(module))


@pytest.mark.parametrize(
    ("module", "query", "words"),
    [
        ("pages.coverage", {"view": "The year", "find": "Asia/Tokyo"}, "no sites yet"),
        ("pages.seasons", {}, "hurts any site"),
        ("pages.seasons", {"show": "Who changes clocks"}, "change their clocks"),
    ],
)
def test_a_plan_with_no_sites(open_page, define, module, query, words):
    define(CLASSIC.partition("[sites]")[0])
    assert words in said(open_page(module, **query))


def test_coverage_answers_first_and_follows_the_date(open_page, define):
    define(CLASSIC)
    app = open_page("pages.coverage", on="2025-03-30")
    app.button("later").click().run()
    assert app.markdown[0].value == (
        "On Monday 31 March 2025, the current plan gives **15 of 22 working sites** all of "
        "yesterday's data in time. **Delhi** is worst off: it misses the last 3 h 30 min."
    )
    first = lists.rows(app)[0]
    assert [first["Site"], first["Missing"], first["Ready"]] == ["Delhi", "3 h 30 min", "Mon 01:30"]


def test_the_year_gives_both_shares(open_page, define):
    define(CLASSIC.replace('"Asia/Kolkata",', '"Asia/Kolkata", users = 23,'))
    text = said(open_page("pages.coverage", view="The year"))
    assert "**66.3%** of the sites' working mornings in full (5,320 of 8,030)" in text
    assert "Counting each site by its users, that is **33.1%**" in text


@pytest.mark.parametrize(
    ("wanted", "words"),
    [("Pune", "an office in Asia\\/Kolkata"), ("Atlantis City X", "is not a site")],
)
def test_searching_for_a_place_with_no_site(open_page, define, wanted, words):
    define(CLASSIC)
    assert words in said(open_page("pages.coverage", find=wanted))


def test_an_accepted_shortfall_is_shown_and_only_its_owner_can_change_it(
    open_page, define, super_user
):
    define(CLASSIC)
    owner = super_user("Delhi")
    assert not [
        b for b in open_page("pages.coverage", caller=owner, find="Dhaka").button if b.label
    ]
    until = date(2025, 6, 10)
    shortfalls.accept(owner, "Delhi", date(2025, 3, 12), owner="super", reason="No", until=until)
    app = open_page("pages.coverage", caller=owner, find="Delhi")
    assert "**14 of 22 working sites**" in said(app)
    assert "accepted at 1 site" in said(app) and "reopens on 31 Mar 2025" in said(app)
    assert [b.label for b in app.button if b.label] == ["Renew acceptance", "Withdraw acceptance"]

    [listed] = lists.rows(open_page("pages.coverage", view="Accepted shortfalls"))
    assert [listed["Site"], listed["Owner"], listed["Until"]] == ["Delhi", "super", "10 Jun 2025"]


def test_the_planners_map_marks_an_accepted_shortfall(open_page, define, admin, monkeypatch):
    define(CLASSIC)
    drawn = {}
    monkeypatch.setattr("pages.map.world.show", lambda *given, **_: drawn.update(given[2]))
    until = date(2025, 6, 10)
    shortfalls.accept(admin, "Delhi", date(2025, 3, 12), owner="BI", reason="Small", until=until)
    open_page("pages.planner", view="Maps")
    assert (drawn["Delhi"].symbol, drawn["Dhaka"].symbol) == ("square", "diamond")
    assert "Accepted" in drawn["Delhi"].label


def test_seasons_opens_on_uk_summer_and_winter_and_takes_any_date(open_page, define):
    define(CLASSIC)
    app = open_page("pages.seasons")
    assert "**Monday 31 March 2025**" in app.markdown[0].value
    assert [box.value for box in app.selectbox] == [
        "UK summer: 6 Apr to 27 Sep",
        "UK winter: 1 Jan to 8 Mar",
    ]
    rows = {row.pop("Site"): row for row in lists.rows(app)}
    assert list(rows["Singapore"].values())[:3] == ["▲ Better", "◐ 1 h → ✓ Full", "04:00 → 05:00"]
    assert "London" not in rows

    app.selectbox("first").select("A date of my choice").run()
    app.date_input("first_date").set_value(date(2025, 3, 19)).run()
    assert lists.column(app, "Site") == ["New York", "Chicago", "Denver", "Los Angeles"]


def test_dublin_changes_clocks_with_london(open_page, define):
    define(CLASSIC + 'Dublin = { zone = "Europe/Dublin" }')
    europe = lists.rows(open_page("pages.seasons", show="Who changes clocks"))[0]
    assert europe["Clocks go"] == "Forward 30 Mar, back 26 Oct"
    assert europe["Sites"] == "London, Paris, Helsinki, Nuuk and Dublin"
