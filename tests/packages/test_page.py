"""The Extracts page."""

import pytest
from streamlit.testing.v1 import AppTest

from core.model.requests import Repeat
from core.services import ledger, request_progress, requests
from tests.support import lists
from tests.support.clock import at
from tests.support.tenants import extract, finish, wanted


def draw():
    from pages import extracts

    extracts.page()


@pytest.fixture
def open_page(monkeypatch):
    monkeypatch.setattr("pages.widgets.navigation.page_link", lambda *args, **query: None)

    def opened(caller, **query):
        monkeypatch.setattr("pages.widgets.viewer.caller", lambda: caller)
        app = AppTest.from_function(draw, default_timeout=60)
        app.query_params.update({"dataset": "tickets"} | query)
        return app.run()

    return opened


def text_of(app):
    assert not app.exception
    kinds = (app.markdown, app.caption, app.info, app.warning, app.error)
    return (
        "\n".join(each.value for kind in kinds for each in kind)
        .replace("\\", "")
        .replace("\u2060", "")
    )


def button(app, label):
    return next(each for each in app.button if each.label == label)


def field(widgets, label):
    return next(each for each in widgets if each.label.startswith(label))


def ask_for_days(app, first, last):
    field(app.segmented_control, "Kind").set_value("dated").run()
    field(app.text_input, "First").set_value(first)
    return field(app.text_input, "Last").set_value(last).run()


def test_an_empty_workspace_says_what_to_do(open_page, admin, super_user):
    assert "Add a connection" in text_of(open_page(admin))
    assert "An admin can set that up" in text_of(open_page(super_user("London")))


def test_no_dataset_is_chosen_in_advance(open_page, admin, helpdesk):
    app = open_page(admin, dataset="")
    assert field(app.multiselect, "Datasets").value == [] and button(app, "Extract").disabled


def test_a_time_that_has_passed_is_not_previewed(open_page, admin, helpdesk):
    app = field(open_page(admin).segmented_control, "When").set_value("Later").run()
    said = text_of(field(app.text_input, "Date").set_value("1 March 2025").run())
    assert "has passed" in said and "This extract" not in said
    assert button(app, "Extract").disabled


def test_the_bounds_are_shown_and_a_first_extract_is_steered_to_full(open_page, admin, helpdesk):
    app = open_page(admin)
    assert "Every row, with no time limit" in text_of(app)

    said = text_of(ask_for_days(app, "9 March 2025", "yesterday"))
    assert "2025-03-09 00:00:00 GMT up to, but not including, 2025-03-12 00:00:00 GMT" in said
    assert "No full extract yet for Acme (7) and Globex (8)" in said
    assert "Every row" in text_of(button(app, "Make it a full extract").click().run())


@pytest.mark.parametrize(
    "first, last, cause",
    [
        ("03/04/2025", "today", "could be 3 April or 4 March"),
        ("today", "yesterday", "reversed"),
        ("tomorrow", "tomorrow", "will not have begun"),
    ],
)
def test_a_doubtful_range_cannot_be_submitted(open_page, admin, helpdesk, first, last, cause):
    app = ask_for_days(open_page(admin), first, last)
    assert cause in text_of(app) and button(app, "Extract").disabled


def test_a_form_is_sent_once_until_it_changes(open_page, admin, helpdesk):
    app = button(open_page(admin), "Extract").click().run()
    assert button(app, "Extract").disabled and "1 request is waiting to start" in text_of(app)

    field(app.segmented_control, "When").set_value("Later").run()
    button(app, "Extract").click().run()
    field(app.segmented_control, "When").set_value("Repeatedly").run()
    button(app, "Extract").click().run()
    assert "Every day at 06:00 UTC. Next: Thu 13 Mar 2025 06:00 UTC" in text_of(app)

    button(app, "Stop repeating").click().run()
    assert [(each.status, each.due_at) for each in request_progress.newest(admin)] == [
        ("stopped", at("2025-03-13T06:00Z")),
        ("queued", at("2025-03-13T06:00Z")),
        ("queued", None),
    ]


def test_an_admin_can_load_the_warehouse_instead(open_page, admin, helpdesk):
    button(open_page(admin).toggle[0].set_value(True).run(), "Extract").click().run()
    assert request_progress.get(admin, 1).wanted == wanted(load=True)


def test_a_super_user_asks_and_an_admin_declines(open_page, admin, super_user, helpdesk):
    mei = super_user("Singapore")
    extract(admin, slices=["8"])
    app = open_page(mei)
    assert field(app.multiselect, "Slices").options == ["Acme (7)"]
    assert field(app.multiselect, "Datasets").options == ["tickets", "plans"]
    assert "Give a reason" in text_of(button(app, "Ask for approval").click().run())
    field(app.text_input, "Reason").set_value("Audit")
    assert "Globex" not in text_of(button(app, "Ask for approval").click().run())

    app = open_page(admin)
    assert "awaiting your approval" in text_of(app)
    app.text_input(key="note-2").set_value("Not this week")
    button(app, "Decline").click().run()
    assert "Declined by admin: Not this week" in text_of(open_page(mei))


def test_a_finished_request_is_made_again_once_by_a_double_click(open_page, admin, helpdesk):
    finish(admin, requests.submit(admin, wanted()))
    app = open_page(admin)
    assert "Left out: 2 rows of no declared slice" in text_of(app)

    for _ in range(2):
        app.button(key="again-1").click().run()
    assert len(request_progress.newest(admin)) == 2


def test_packages_are_listed_with_their_links(open_page, admin, super_user, helpdesk):
    extract(admin)
    app = open_page(super_user("London"), view="Packages")
    assert [(row["Slice"], row["Rows"]) for row in lists.rows(app)] == [("Globex (8)", "1")]
    assert lists.links(app) == {"Download": "/download/2"}


def test_one_click_fills_the_holes(open_page, admin, clock, helpdesk):
    extract(admin)
    clock.advance(days=6)
    extract(admin, days=1)
    app = open_page(admin, view="Ledger")
    assert "Missing: 12 Mar to 15 Mar 2025" in text_of(app)

    button(app, "Fill all the holes").click().run()
    [request] = [each for each in request_progress.newest(admin) if each.is_open]
    finish(admin, requests.approve(admin, request.id))
    assert not any(each.holes for each in ledger.by_slice(admin, "tickets", "requests"))
    assert "No holes" in text_of(app.run())


def draw_edit_form(request):
    from core.services import extracts
    from pages.extracts import form
    from pages.widgets import forms, viewer

    offered = extracts.choices(viewer.caller())
    draft, _ = form._fields(forms.on_page("edit", None), offered, request)
    assert (draft.request, draft.reason) == (request.wanted, request.reason)
    assert draft.timing == ((None, request.repeat) if request.repeat else (request.due_at, None))


@pytest.mark.parametrize(
    "asked, timing",
    [
        (
            {"days": 3, "slices": ["8"]},
            {"repeat": Repeat(at="21:30", zone="Asia/Tokyo", days="Tue")},
        ),
        ({"format": "csv"}, {"repeat": Repeat(at="06:00", zone="UTC", monthly=True)}),
        ({"first": "2025-03-01", "last": "2025-03-02"}, {"due_at": at("2025-03-20T07:15Z")}),
    ],
)
def test_the_edit_form_opens_on_exactly_what_was_asked(open_page, admin, helpdesk, asked, timing):
    stored = requests.submit(admin, wanted(**asked), reason="Audit", **timing)
    assert button(open_page(admin), "Edit")
    request = request_progress.get(admin, stored.id)
    assert not AppTest.from_function(draw_edit_form, args=(request,)).run(timeout=60).exception
