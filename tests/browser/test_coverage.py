from playwright.sync_api import expect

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


def test_hovering_and_clicking_the_map(define, visit):
    define(CLASSIC + '"<b>Lima</b> *HQ*" = { zone = "America/Lima" }')
    page = visit("coverage?on=2025-07-16")
    expect(page.locator(".scattergeo text", has_text="<b>Lima</b> *HQ*")).to_be_visible()
    assert page.locator(".choroplethlocation").count() > 400

    where = point_at(page, ".choroplethlocation", "d => d.loc === 'Australia/Perth'")
    expect(page.locator(".hovertext")).to_contain_text("Partial: 1 h missing")
    page.mouse.click(*where)
    expect(page.get_by_role("heading", name="Australia/Perth")).to_contain_text("Partial")

    where = point_at(page, ".scattergeo .point", "d => d.data?.[0] === 'Delhi'")
    expect(page.locator(".hovertext")).to_contain_text("Ready Wed 01:30 Kolkata")
    page.mouse.click(*where)
    expect(page.get_by_role("heading", name="Delhi")).to_be_visible()
    expect(page.get_by_role("button", name="Accept this shortfall")).to_be_visible()

    page.get_by_role("tab", name="The year").click()
    expect(page.locator(".heatmaplayer image")).to_be_visible()
