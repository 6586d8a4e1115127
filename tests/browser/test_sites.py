from playwright.sync_api import expect

from core.model.sites import Site
from tests.support import lists
from tests.support.browser import settled


def choose(box, text):
    box.click()
    box.fill(text)
    box.page.get_by_role("option", name=text, exact=True).click()


def upload(page, text):
    file = {"name": "offices.csv", "mimeType": "text/csv", "buffer": text.encode("cp1250")}
    page.locator("input[type=file]").set_input_files(file)


def edit(page, name):
    expect(page.get_by_role("dialog")).to_have_count(0)
    choose(page.get_by_role("combobox", name="Site", exact=True), name)
    settled(page).get_by_role("button", name="Edit").click()
    expect(page.get_by_role("dialog").get_by_label("Name", exact=True)).to_have_value(name)
    return page.get_by_role("dialog")


def test_a_careless_admin_imports_edits_renames_and_removes(visit, workspace, define):
    page = visit("settings?section=Sites")
    upload(page, "Office;TZ;Users\nLab;IST;many\nSydney;Europe/London;\n")
    expect(page.get_by_text("Answer for or correct 2 rows")).to_be_visible()
    choose(page.get_by_role("combobox", name="Row 2"), "Asia/Jerusalem")
    choose(settled(page).get_by_role("combobox", name="Row 3"), "Europe/London")
    expect(page.get_by_text("Answer for or correct 1 row.")).to_be_visible()

    # The corrected sheet keeps the answers.
    upload(page, "Office;TZ;Users\nLab;IST;4\nSydney;Europe/London;\nŁódź;Europe/Warsaw;\n")
    expect(page.get_by_text("is not UTF-8 text")).to_be_visible()
    page.get_by_role("textbox", name="Encoding").fill("cp1250")
    page.keyboard.press("Enter")
    expect(page.get_by_text("is not UTF-8 text")).to_have_count(0)
    page.get_by_role("button", name="Import 3 sites").click()
    expect(page.get_by_text("Imported 3 sites.")).to_be_visible()
    expect(page.get_by_text("City and zone disagree at 1 site")).to_be_visible()

    # What is typed in an abandoned dialog is in no other.
    page.get_by_role("button", name="Add a site").click()
    page.get_by_role("dialog").get_by_label("City", exact=True).fill("Cairo")
    page.get_by_role("dialog").get_by_text("Planned: it shows").click()
    page.get_by_role("dialog").get_by_role("button", name="Close").click()

    # Saturday is added to the week, and a new city does not keep the old zone unasked.
    dialog = edit(page, "Łódź")
    dialog.get_by_role("button", name="Sat", exact=True).click()
    dialog.get_by_label("Name", exact=True).fill("Support")
    dialog.get_by_label("City", exact=True).fill("Lisbon")
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("Choose the zone")
    dialog.get_by_test_id("stRadio").get_by_text("Europe/Lisbon").click()
    dialog.get_by_role("button", name="Save", exact=True).click()
    expect(dialog).to_contain_text("Łódź becomes Support")
    dialog.get_by_role("button", name="Save anyway").click()
    expect(page.get_by_text("Saved Support.")).to_be_visible()

    dialog = edit(page, "Lab")
    define('sites.Lab = { zone = "Asia/Jerusalem", users = 9 }')
    dialog.get_by_role("button", name="Save").click()
    expect(dialog).to_contain_text("has changed since")
    page.get_by_role("dialog").get_by_role("button", name="Close").click()
    assert workspace.definitions().sites == {
        "Lab": Site(zone="Asia/Jerusalem", users=9),
        "Sydney": Site(zone="Europe/London"),
        "Support": Site(zone="Europe/Lisbon", city="Lisbon", workweek="Mon-Sat"),
    }

    expect(dialog).to_have_count(0)
    remove = page.get_by_role("button", name="Remove 1 site")
    lists.table(page, "Every site").locator("tbody").first.get_by_role("checkbox").check()
    remove.click()
    dialog.get_by_role("button", name="Yes, remove").click()
    expect(page.get_by_text("2 sites in 2 zones")).to_be_visible()
    assert set(workspace.definitions().sites) == {"Sydney", "Support"}


def test_rows_are_mended_on_the_page_and_a_moved_site_takes_its_new_week(visit, workspace):
    page = visit("settings?section=Sites")
    upload(page, "Office;City;TZ;Users\nLab;;IST;x\n")
    choose(page.get_by_role("combobox", name="Row 2"), "Asia/Jerusalem")
    settled(page)
    text = "Office;City;TZ;Users\nLab;;IST;\nGulf;Riyadh;;many\n* Opens in May;;;\n"
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Add files").click()
    chooser.value.set_files({"name": "new.csv", "mimeType": "text/csv", "buffer": text.encode()})
    expect(page.get_by_text("Answer for or correct 2 rows")).to_be_visible()
    page.locator(".st-key-correct-4").get_by_text("Leave out").click()
    expect(page.get_by_text("Answer for or correct 1 row.")).to_be_visible()
    settled(page).locator(".st-key-correct-3").get_by_label("Users").fill("12")
    page.keyboard.press("Enter")
    expect(page.get_by_text("add 2 sites")).to_be_visible()
    settled(page).get_by_role("button", name="Import 2 sites").click()
    expect(page.get_by_text("Imported 2 sites")).to_be_visible()
    assert workspace.definitions().sites["Lab"].zone == "Asia/Jerusalem"

    dialog = edit(settled(page), "Gulf")
    dialog.get_by_label("City", exact=True).fill("Abu Dhabi")
    page.keyboard.press("Enter")
    dialog.get_by_test_id("stRadio").get_by_text("Asia/Dubai").click()
    dialog.get_by_role("button", name="Save", exact=True).click()
    expect(page.get_by_text("Saved Gulf.")).to_be_visible()
    moved = Site(zone="Asia/Dubai", city="Abu Dhabi", users=12, workweek="Mon-Fri")
    assert workspace.definitions().sites["Gulf"] == moved
