from itertools import combinations

from playwright.sync_api import expect

from core.geo.cities import zone_populations
from core.timing.dates import zone_city
from tests.support import lists
from tests.support.browser import settled
from tests.support.classic import CLASSIC


def point_at(page, selector, test):
    """Move to the middle of the map's element whose data passes the test, and say where that is."""
    x, y = page.wait_for_function(
        f"""() => {{
            const all = [...document.querySelectorAll("{selector}")];
            const found = all.find(element => ({test})(element.__data__));
            const box = found?.getBoundingClientRect();
            return box?.width && [box.x + box.width / 2, box.y + box.height / 2];
        }}"""
    ).json_value()
    page.mouse.move(x - 1, y)
    page.mouse.move(x, y)
    return x, y


def map_is_redrawn(page):
    page.wait_for_function("""() => {
        const map = document.querySelector("[class*=st-key-world-]");
        return Math.abs(map.querySelector(".main-svg")?.clientWidth - map.clientWidth) < 2;
    }""")


def test_hovering_and_clicking_the_map(define, visit):
    define(CLASSIC + '"<b>Lima</b> *HQ*" = { zone = "America/Lima" }')
    page = visit("coverage?on=2025-07-16")
    expect(page.locator(".scattergeo text", has_text="<b>Lima</b> *HQ*").first).to_be_visible()
    assert page.locator(".choroplethlocation").count() > 400

    where = point_at(page, ".choroplethlocation", "d => d.loc === 'Australia/Perth'")
    expect(page.locator(".hovertext")).to_contain_text("Partial: 1 h missing")
    page.mouse.click(*where)
    expect(page.get_by_role("heading", name="Australia/Perth")).to_contain_text("Partial")
    map_is_redrawn(page)
    world = page.locator("[class*=st-key-world-]").bounding_box()
    card = page.get_by_role("heading", name="Australia/Perth").bounding_box()
    assert card["x"] > world["x"] + world["width"] and card["y"] < world["y"] + world["height"]

    where = point_at(page, ".scattergeo .point", "d => d.data?.[0] === 'Delhi'")
    expect(page.locator(".hovertext")).to_contain_text("Ready Wed 01:30 local time")
    page.mouse.click(*where)
    expect(page.get_by_role("heading", name="Delhi")).to_be_visible()
    page.get_by_role("button", name="Accept this shortfall").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Owner").fill("BI team")
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("Give the reason")
    dialog.get_by_label("Reason").fill("No evening shift")
    page.keyboard.press("Enter")
    expect(page.get_by_text("BI team accepted up to 3 h 30 min")).to_be_visible()
    page.get_by_role("button", name="Withdraw acceptance").click()
    dialog.get_by_role("button", name="Yes, withdraw").click()
    expect(page.get_by_text("BI team accepted")).to_have_count(0)

    page.get_by_role("tab", name="The year").click()
    expect(page.locator(".heatmaplayer image")).to_be_visible()


NAME_BOXES = """() => [...document.querySelectorAll(".scattergeo text")]
    .map(each => [each.textContent, each.getBoundingClientRect()])
    .filter(([, box]) => box.width)
    .map(([name, box]) => [name, box.left, box.right, box.top + 2, box.bottom - 2])"""


def test_no_names_overlap_with_sixty_sites_at_any_width(define, visit):
    sites = (f'"{zone_city(zone)}".zone = "{zone}"' for zone in list(zone_populations())[:60])
    define('schedules.all = { at = "00:00", zone = "UTC" }\n[sites]\n' + "\n".join(sites))
    page = visit("coverage")
    for width, fewest in ((1440, 35), (1100, 20), (390, 0)):
        page.set_viewport_size({"width": width, "height": 1000})
        map_is_redrawn(page)
        names = page.evaluate(NAME_BOXES)
        assert len(names) >= fewest
        assert [
            (one[0], other[0])
            for one, other in combinations(names, 2)
            if one[1] < other[2] and other[1] < one[2] and one[3] < other[4] and other[3] < one[4]
        ] == []


def test_enter_commits_the_date_and_a_row_of_the_list_opens_its_site(define, visit):
    define(CLASSIC)
    page = visit("coverage?on=2026-01-05")
    page.get_by_test_id("stDateInput").get_by_role("spinbutton").first.click()
    page.keyboard.type("20250716")
    page.keyboard.press("Enter")
    expect(page.get_by_text("On Wednesday 16 July 2025")).to_be_visible()
    settled(page)
    lists.table(page).get_by_role("link", name="Delhi").click()
    expect(page.get_by_role("heading", name="Delhi")).to_be_visible()
