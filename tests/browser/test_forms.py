"""Forms as a careless user treats them: abandoned, failed, by keyboard, and in two tabs."""

import re

import pytest
from playwright.sync_api import expect

from core.model.requests import Repeat
from core.model.roles import Grants, Role
from core.services import accounts, connections, request_progress, requests
from tests.support import clipping, lists
from tests.support.browser import choose_dataset, settled
from tests.support.tenants import extract, helpdesk, wanted  # noqa: F401

pytestmark = pytest.mark.usefixtures("helpdesk")


def press(within, name):
    within.get_by_role("button", name=name).last.click()


def choose(within, label, option):
    within.get_by_role("combobox", name=label).click()
    page = getattr(within, "page", within)
    page.get_by_role("option", name=option, exact=True).click()


def opened(page, button):
    press(settled(page), button)
    expect(page.get_by_role("dialog")).to_be_visible()
    return settled(page).get_by_role("dialog")


def section(page, name):
    settled(page).get_by_role("radio", name=name).click()
    expect(page).to_have_url(re.compile(f"section={name}"))
    return settled(page)


def test_the_dialogs_that_the_demo_lacks_fit_every_screen(visit):
    found = {}
    for name, button in [
        ("Connections", "Add a connection"),
        ("Alerts", "Add a channel"),
        ("Accounts", "Make a token"),
        ("System", "Change the warehouse"),
    ]:
        page = visit(f"settings?section={name}")
        dialog = opened(page, button)
        expect(dialog.locator("button[kind^=primary]:visible")).to_be_visible()
        for folded in settled(page).get_by_role("dialog").locator("summary").all():
            folded.click()
            expect(folded.locator("..")).to_have_attribute("open", "")
        found[button] = clipping.faults_at_every_width(page)
        clipping.resize(page, max(clipping.WIDTHS))
    assert not any(found.values()), found


def test_accounts(visit, admin):
    def mei():
        return accounts.everyone(admin)[-1]

    accounts.add(admin, "mei", Grants(role=Role.SUPER_USER, sites=("London",)), None)
    page = visit("settings?section=Accounts")
    dialog = opened(page, "Add an account")
    dialog.get_by_text("Admin", exact=True).click()
    dialog.get_by_role("textbox", name="Name or email").fill("eve")
    page.keyboard.press("Enter")
    expect(dialog.get_by_text("Give a password")).to_be_visible()
    press(dialog, "Close")

    dialog = opened(page, "Make a token")
    choose(dialog, "Acts as", "mei")
    dialog.get_by_role("button", name="Make it").dblclick()
    expect(page.get_by_text("Copy it now")).to_be_visible()
    assert settled(page) and mei().tokens == 1

    [made] = accounts.tokens(admin)
    dialog = opened(page, "Change")
    dialog.get_by_role("textbox", name="What it is for").fill("Prometheus")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Prometheus acts as mei")).to_be_visible()
    assert accounts.tokens(admin)[0].expires_at == made.expires_at

    choose(page, "Account", "mei")
    dialog = opened(page, "Edit")
    dialog.get_by_text("Admin", exact=True).click()
    dialog.get_by_role("textbox", name="New password").fill("short")
    page.keyboard.press("Enter")
    expect(dialog.get_by_text("A password has")).to_be_visible()
    page.keyboard.press("Escape")
    expect(dialog).to_have_count(0)

    dialog = opened(page, "Edit")
    dialog.get_by_role("textbox", name="New password").fill("correct horse")
    page.keyboard.press("Tab")
    press(dialog, "Save")
    expect(page.get_by_text("Saved mei.")).to_be_visible()
    assert mei().grants == Grants(role=Role.SUPER_USER, sites=("London",))
    assert (mei().has_password, mei().tokens) == (True, 0)
    expect(page.get_by_text("Copy it now")).to_have_count(0)

    dialog = opened(page, "Edit")
    accounts.update(admin, "mei", Grants(role=Role.SUPER_USER))
    press(dialog, "Save")
    expect(dialog.get_by_text("has changed since this form was opened")).to_be_visible()
    assert mei().grants.sites == ()


def test_secrets_are_kept_or_replaced_unseen(visit, admin, define, workspace):
    define(
        "[connections.shop]\nurl = 'postgresql://me:hunter2@127.0.0.1:1/old'\n"
        "[alerts.team]\nurl = 'json://127.0.0.1:1/old'\nadmins = true"
    )
    page = visit("settings?section=Alerts")
    dialog = opened(page, "Edit")
    for url, said in (("https://127.0.0.1/hook", "write jsons"), ("env:UNSET", "is not set")):
        dialog.get_by_role("textbox", name="Apprise URL").fill(url)
        page.keyboard.press("Enter")
        expect(dialog.get_by_text(said)).to_be_visible()
    dialog.get_by_role("textbox", name="Apprise URL").fill("json://127.0.0.1:1/new")
    page.keyboard.press("Tab")
    press(dialog, "Save")
    expect(dialog).to_have_count(0)
    assert workspace.definitions().alerts["team"].url.reveal() == "json://127.0.0.1:1/new"
    press(opened(page, "Remove"), "Yes, remove")
    expect(page.get_by_text("Nobody is told when data is late")).to_be_visible()

    dialog = opened(section(page, "Connections"), "Edit")
    dialog.get_by_label("URL", exact=True).fill("postgresql://me:***@127.0.0.1:1/new")
    assert "hunter2" not in page.content()
    press(dialog, "Save without testing")
    expect(dialog).to_have_count(0)
    stored = workspace.definitions().connections["shop"].url.reveal()
    assert stored == "postgresql://me:hunter2@127.0.0.1:1/new"


def test_forms_on_the_page_keep_their_edits_and_name_their_effects(visit, admin, workspace):
    extract(admin)
    daily = requests.submit(admin, wanted(slices=["7", "8"]), repeat=Repeat(at="06:00", zone="UTC"))
    page = visit("settings?section=Datasets&dataset=tickets")
    entries = page.evaluate("history.length")
    page.get_by_role("combobox", name="Cursor").press("Backspace")
    expect(page.get_by_text("dates cannot be asked for")).to_be_visible()
    choose(page, "Cursor", "subject")
    page.keyboard.press("Escape")
    press(settled(page), "Save dataset")
    expect(page.get_by_role("alert").filter(has_text="subject")).to_be_visible()
    press(settled(page), "Discard changes")
    expect(page.get_by_role("button", name="Discard changes")).to_have_count(0)
    choose(settled(page), "Key", "tenant")
    page.keyboard.press("Escape")

    expect(lists.table(section(page, "Slices"), "Every slice")).to_be_visible()

    # The dataset's picker has gone, and that must not cost a press of Back.
    assert "dataset=tickets" in page.url and page.evaluate("history.length") == entries
    press(section(page, "Datasets"), "Save dataset")
    expect(page.get_by_text("its next extract is full")).to_be_visible()
    assert workspace.definitions().datasets["tickets"].key == ("id",)
    press(page, "Save dataset anyway")
    expect(page.get_by_text("Saved tickets")).to_be_visible()
    saved = workspace.definitions().datasets["tickets"]
    assert (saved.key, saved.written()["cursor"]) == (("id", "tenant"), "modified_at")

    section(page, "Slices").get_by_role("checkbox", name="7").check()
    press(page, "Remove 1 slice")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("carries on without slice 7")
    press(dialog, "Yes, remove")
    expect(page.get_by_text("Removed slice 7")).to_be_visible()
    assert request_progress.get(admin, daily.id).wanted.slices == ("8",)

    before = workspace.definitions().slices["8"]
    settled(page).get_by_role("link", name="8", exact=True).click()
    dialog.get_by_label("Name", exact=True).fill("Initech")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Saved slice 8")).to_be_visible()
    assert workspace.definitions().slices["8"] == before.model_copy(update={"name": "Initech"})

    press(settled(page), "Add a slice")
    press(dialog, "Save")
    expect(dialog).to_contain_text("Give the id")
    dialog.get_by_role("textbox", name="Id").fill("8")
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("There is already a slice '8'")
    dialog.get_by_role("textbox", name="Id").fill("9")
    page.keyboard.press("Enter")
    expect(lists.table(page).get_by_role("rowheader")).to_have_text(["8", "9"])


def test_a_request_survives_a_change_of_dataset_or_tab(visit, admin):
    page = visit("extracts")
    choose_dataset(page, "tickets")
    reason = page.get_by_label("Reason").element_handle()
    for choice in ("Catch-up", "CSV", "Later"):
        page.get_by_role("radio", name=choice).click()
        settled(page)
    expect(page.get_by_label("Date", exact=True)).to_be_visible()
    settled(page)
    reason.fill("The audit")  # the same box, though fields have appeared above it
    page.get_by_role("combobox", name="Datasets").press("Backspace")
    expect(page.get_by_text("Choose at least one dataset")).to_be_visible()
    choose(page, "Datasets", "plans")
    page.keyboard.press("Escape")
    settled(page).get_by_role("tab", name="Packages").click()
    expect(page.get_by_text("No packages yet")).to_be_visible()
    page.get_by_role("tab", name="Requests").click()
    settled(page).get_by_role("button", name="Extract", exact=True).click()
    expect(page.get_by_text("Reason: The audit")).to_be_visible()

    [made] = request_progress.newest(admin)
    assert made.due_at and made.wanted == wanted("plans", kind="catch_up", format="csv")

    for path, said in (("download/9", "There is no package 9"), ("setup?key=used", "Sign in")):
        page.goto(page.url.rpartition("/")[0].removesuffix("/download") + f"/{path}")
        expect(page.get_by_role("alert")).to_contain_text(said)
        expect(page.get_by_role("textbox")).to_have_count(0)


def test_a_pattern_is_typed_among_the_excluded_columns(visit, admin, workspace):
    stored = workspace.definitions().datasets["tickets"]
    connections.save_dataset(admin, "tickets", stored, {"exclude": ["*token*"]})
    page = visit("settings?section=Datasets&dataset=tickets")
    page.get_by_role("combobox", name="Exclude").click()
    page.keyboard.type("*subj*")
    page.get_by_role("option", name="*subj*").click()
    page.keyboard.press("Escape")
    press(settled(page), "Save dataset")
    expect(page.get_by_text("Saved tickets")).to_be_visible()
    assert workspace.definitions().datasets["tickets"].exclude == ("*token*", "*subj*")
