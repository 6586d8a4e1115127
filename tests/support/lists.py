"""Reading the lists that `pages.widgets.lists` shows, from Streamlit's AppTest or from Chromium."""

import json

from playwright.sync_api import expect

_READ_ROWS = """table => {
    const text = node => node.textContent;
    const columns = [...table.querySelectorAll("thead .column")].map(text);
    return [...table.tBodies].map(body => {
        const cells = [...body.rows[0].querySelectorAll(":scope > :not(.tick)")];
        const stacked = [...body.querySelectorAll("dt")];
        return Object.fromEntries([
            ...cells.map((cell, at) => [columns[at], text(cell)]),
            ...stacked.map(name => [text(name), text(name.nextElementSibling)]),
        ]);
    });
}"""


def rows(shown, alt=""):
    """The rows of the first list whose `alt` holds these words, each as {column: text}.

    `shown` is an AppTest or a Playwright page.
    """
    if hasattr(shown, "get_by_role"):
        expect(table(shown, alt)).to_be_visible()
        return table(shown, alt).evaluate(_READ_ROWS)
    found = _described(shown, alt)
    return [dict(zip(found["columns"], map(_text, row), strict=True)) for row in found["rows"]]


def column(shown, name, alt=""):
    return [row.get(name, "") for row in rows(shown, alt)]


def links(app, alt=""):
    """Where a list's links lead in an AppTest, as {text: address}."""
    parts = (part for row in _described(app, alt)["rows"] for cell in row for part in cell)
    return {part["text"]: part["url"] for part in parts if "url" in part}


def alts(app):
    """The `alt` of every list in an AppTest, in order."""
    return [each["alt"] for each in _all_described(app)]


def table(page, alt=""):
    """A Playwright locator for a list. Its links and checkboxes have their row's name."""
    return page.locator(".list").get_by_role("table", name=alt).first


def overflowing(page):
    """The `alt` of each list on a Playwright page that is wider than its place."""
    return page.locator(".list").evaluate_all(
        "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth + 1)"
        ".map(box => box.firstChild.ariaLabel)"
    )


def graph_titles(app):
    """The titles of the boxes in each column of an AppTest's graph."""
    (graph,) = _all_described(app, "graph")
    return [[box["title"] for box in column["boxes"]] for column in graph["columns"]]


def _all_described(app, component="list"):
    found = (each.proto for each in app.get("bidi_component"))
    return [json.loads(each.json) for each in found if each.component_name == component]


def _described(app, alt):
    found = [each for each in _all_described(app) if alt in each["alt"]]
    assert found, f"No list is about {alt!r}. The page has {alts(app)}."
    return found[0]


def _text(parts):
    text = ""
    for before, part in zip([None, *parts], parts, strict=False):
        if before:
            text += " " if "badge" in before or "badge" in part else ", "
        text += part["text"]
    return text
