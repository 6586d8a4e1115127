"""A new admin reaches a fresh site with no file and no terminal."""

import re

from playwright.sync_api import expect

from tests.support import lists
from tests.support.browser import settled
from tests.support.databases import Database


def choose(page, label, option):
    box = settled(page).get_by_role("combobox", name=label)
    box.click()
    box.fill(option)
    page.get_by_role("option", name=option, exact=True).click()


def test_from_the_first_sign_in_to_a_fresh_site(serve, page, new_postgres_database, tmp_path):
    page.set_viewport_size({"width": 1400, "height": 1500})
    source, target = (Database("postgresql", new_postgres_database()) for _ in range(2))
    source.run(
        "CREATE TABLE audit (note text)",
        "CREATE TABLE users (id int PRIMARY KEY, tenant_id int, password text, email text, "
        "updated_at timestamp)",
        "CREATE TABLE orders (id int PRIMARY KEY, user_id int REFERENCES users)",
        "CREATE TABLE plans (id int PRIMARY KEY)",
        "INSERT INTO users VALUES (1, 7, 'x', 'a@example.com', now())",
        "INSERT INTO orders VALUES (5, 1)",
    )
    serve()
    page.goto(re.search(r"http://\S+key=\w+", (tmp_path / "server.log").read_text())[0])
    page.get_by_label("Name or email").fill("first")
    page.get_by_label("Password (").fill("correct horse")
    page.get_by_label("Password again").fill("correct horse")
    page.get_by_role("button", name="Create admin").click()
    page.get_by_role("link", name="Open Sites").click()
    page.get_by_role("button", name="Add a site").click()
    page.get_by_role("dialog").get_by_label("Name", exact=True).fill("Sales")
    page.get_by_role("dialog").get_by_label("City", exact=True).fill("Tokyo")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Saved Sales.")).to_be_visible()

    page.get_by_role("radio", name="Mirror").click()
    expect(page.get_by_text("the database that you want to mirror")).to_be_visible()
    settled(page).get_by_label("Name", exact=True).fill("shop")
    page.get_by_label("URL", exact=True).fill(source.url)
    page.get_by_role("button", name="Test and save").click()
    expect(page.get_by_text("4 of 4 ticked")).to_be_visible()
    lists.table(page).locator("tbody").first.get_by_role("checkbox").uncheck()
    expect(page.get_by_text("3 of 4")).to_be_visible()
    choose(page, "Zone of timestamps", "UTC")
    choose(page, "whose row it is", "tenant_id")
    choose(page, "Columns to leave out", "users.password")
    page.keyboard.press("Tab")
    settled(page).get_by_role("button", name="Change the warehouse").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_test_id("stRadio").get_by_text("PostgreSQL").click()
    dialog.get_by_role("textbox", name="URL", exact=True).fill(target.url)
    page.keyboard.press("Enter")
    expect(dialog).to_have_count(0)
    expect(page.get_by_text("These belong to no tenant: plans.")).to_be_visible()
    with source.connect() as holder, holder.transaction():
        holder.execute("LOCK plans")
        settled(page).get_by_role("button", name="Load 3 tables").click()
        expect(page.get_by_text("2 of 3 tables done")).to_be_visible()
    expect(page.get_by_text("3 tables loaded")).to_be_visible()
    assert target.run("SELECT id, _slice FROM orders") == [(5, 7)]
    assert "password" not in target.run("SELECT to_json(users) FROM users")[0][0]

    page.get_by_role("link", name="See each site's freshness").click()
    expect(page.get_by_text("All of yesterday is there")).to_be_visible()

    source.run("CREATE TABLE refunds (id int)")
    page.goto(f"{page.url.rpartition('/')[0]}/settings?section=Datasets")
    expect(
        page.get_by_text("1 table appeared in shop since it was mirrored: refunds")
    ).to_be_visible()
    page.get_by_role("button", name="Review them").click()
    expect(page.get_by_text("3 of 5 ticked")).to_be_visible()
    assert target.run("SELECT to_regclass('audit'), to_regclass('refunds')") == [(None, None)]

    settled(page).get_by_role("button", name="Options for new tables").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_text("Offer new views too").click()
    dialog.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved the options")).to_be_visible()

    settled(page).get_by_role("button", name="Remove this mirror").click()
    expect(dialog).to_contain_text("The job shop has no step left")
    expect(dialog).to_contain_text("forgotten: skip, views, slice column and exclude")
    dialog.get_by_role("button", name="Yes, remove").click()
    expect(page.get_by_text("5 of 5 ticked")).to_be_visible()
    assert target.run("SELECT id FROM orders") == [(5,)]
