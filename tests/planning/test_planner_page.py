from datetime import time

import pytest
from streamlit.testing.v1 import AppTest

from pages.planner import optimise
from pages.widgets import viewer
from tests.support import lists
from tests.support.classic import CLASSIC
from tests.support.past_runs import OUTSIDE_ETL, add_plan_runs

FIND = "Find the best plan"
VIEWS = [
    "Maps",
    "Sites",
    "Execution days",
    "Starts and budget",
    "Admit a job",
    "Export",
]


def script():
    from pages import planner

    planner.page()


@pytest.fixture
def opened(admin, define, monkeypatch):
    monkeypatch.setattr(viewer, "caller", lambda: admin)

    def open_page(text=CLASSIC, **query):
        define(text)
        app = AppTest.from_function(script, default_timeout=120)
        app.query_params.update({"view": "Sites"} | query)
        return app.run()

    return open_page


def widget(widgets, label, position=0):
    return [each for each in widgets if each.label == label][position]


def said(app):
    assert not app.exception
    kinds = (app.markdown, app.info, app.success, app.warning, app.error)
    return " ".join(each.value for kind in kinds for each in kind).replace("\\", "")


@pytest.mark.parametrize("view", VIEWS)
def test_every_view_draws_an_edited_draft(opened, view):
    app = opened(view=view)
    widget(app.text_input, "Budget").set_value("6h").run()
    assert "4,527 of 8,030 mornings are full: **56.4%**, down from 66.3%." in said(app)
    assert not app.error
    assert widget(app.tabs, view).children


def test_a_draft_changes_nothing_and_can_be_discarded(opened, workspace):
    app = opened()
    widget(app.time_input, "Start", 2).set_value(time(19)).run()
    assert "This draft gets" in said(app)
    assert workspace.definitions().schedules["asia-australia"].at == time(16)
    widget(app.button, "Discard it").click().run()
    assert "The current plan gets" in said(app) and "5,320 of 8,030" in said(app)


def test_an_untouched_draft_follows_the_plan_in_force(opened, define):
    app = opened()
    define('plan.budget = "6h"')
    assert "The current plan gets" in said(app.run()) and "4,527 of 8,030" in said(app)


@pytest.mark.parametrize(
    ("label", "typed", "message"),
    [
        ("Budget", "9h", "3 starts of 9h do not fit in 24 hours"),
        ("Budget", "soon", "'soon' is not a duration"),
        ("Schedule", "americas", "a name of its own"),
    ],
)
def test_a_draft_that_cannot_run_says_why_and_cannot_be_adopted(opened, label, typed, message):
    app = opened()
    widget(app.text_input, label).set_value(typed).run()
    assert message in said(app)
    assert "Adopt this draft" not in [each.label for each in app.button]


def test_with_no_plan_the_optimiser_makes_the_first_draft(opened):
    app = opened('sites.Tokyo.zone = "Asia/Tokyo"')
    assert "There is no plan yet" in said(app)
    widget(app.button, "Find the best plan").click().run()
    assert widget(app.time_input, "Start").value == time(15)
    assert "Every site gets every day in full" in said(app)
    widget(app.time_input, "Start").set_value(time(3)).run()
    assert "Every site gets every day in full" not in said(app)


def test_planned_sites_can_be_left_out(opened):
    app = opened(CLASSIC + 'Pune = { zone = "Asia/Kolkata", workweek = "daily", planned = true }')
    assert "5,320 of 8,395" in said(app)
    widget(app.toggle, "Planned sites").set_value(False).run()
    assert "5,320 of 8,030" in said(app)


def test_with_no_sites_it_says_what_to_do(opened):
    assert "Add or import your sites" in said(opened(""))


def test_it_leads_to_a_better_plan_which_is_the_best_only_under_its_options(opened):
    app = opened()
    assert "a better plan.** On the same budget, it can end the partial days at" in said(app)
    assert [each.label for each in app.button if each.proto.type == "primary"] == [FIND]
    widget(app.button, FIND).click().run()
    assert "This draft gets all of yesterday's data to **21 of 22 sites**" in said(app)
    assert "7,903 of 8,030" in said(app) and "Left out: Los Angeles" in said(app)
    assert FIND not in [each.label for each in app.button]
    assert "There is a better plan" not in said(app)
    widget(app.text_input, "Safety margin").set_value("30m").run()
    assert "Left out" not in said(app)


def test_sessions_share_the_advice_until_the_sites_change(opened, monkeypatch):
    searched, search = [], optimise.quick_plan
    monkeypatch.setattr(optimise, "quick_plan", lambda *a: searched.append(1) or search(*a))
    one_site = 'schedules.noon = { at = "12:00", zone = "UTC" }\nsites.Office.zone = "%s"'

    for _ in range(2):
        assert "There is a better plan" in said(opened(one_site % "Europe/Oslo"))
    assert len(searched) == 1
    assert "There is a better plan" not in said(opened(one_site % "Pacific/Honolulu"))
    assert len(searched) == 2


def test_the_address_keeps_a_draft_and_knows_that_another_plan_was_adopted_since(opened):
    app = opened()
    widget(app.text_input, "Budget").set_value("6h").run()
    address = app.query_params["draft"]
    reloaded = said(opened(draft=address))
    assert "This draft gets" in reloaded and "4,527" in reloaded
    assert "Another plan" not in reloaded
    assert "Another plan was adopted" in said(opened('plan.budget = "4h"', draft=address))
    assert "The current plan gets" in said(opened(draft='{"budget": 5'))


def test_it_offers_the_measured_budget_and_gives_each_sites_chance_under_both_plans(
    opened, define, workspace
):
    define(CLASSIC + OUTSIDE_ETL)
    add_plan_runs(workspace, "etl", [90] * 30)
    app = opened("")
    assert "Past runs justify a budget of 2 h" in said(app)
    assert "On the measured budget, it can end the partial days at" in said(app)
    assert set(lists.column(app, "On time", "full days")) == {"98%"}
    widget(app.button, FIND).click().run()
    assert widget(app.text_input, "Budget").value == "2h"
    assert "**22 of 22 sites**" in said(app) and "It has 3 starts a day" in said(app)
    # A budget that the runs do not justify shows in the chances.
    widget(app.text_input, "Budget").set_value("1h").run()
    assert not widget(app.checkbox, "Use the measured budget of 2 h").value
    widget(app.text_input, "Quiet hours").set_value("night").run()
    assert "not a range of hours" in said(app) and widget(app.button, FIND).disabled
    widget(app.time_input, "Deadline").set_value(time(1)).run()
    rows = lists.rows(app, "full days")
    assert {row["On time, current plan"] for row in rows} == {"98%"}
    assert "2%" in {row["On time, draft"] for row in rows}
