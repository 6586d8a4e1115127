"""Finds text that is cut, and anything that overflows, on a page in the browser."""

import time
from pathlib import Path

WIDTHS = (1440, 1100, 390)

_SCRIPT = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")


def faults(page):
    """What is clipped at the page's present width, as lines such as "cut: Next start"."""
    return page.evaluate(_SCRIPT)


def faults_at_every_width(page, patience=10):
    """Resizes the page without reloading it, starting from the end of `WIDTHS` that it is at.

    A page passes through bad layouts as it redraws, so a fault counts only if it is still there
    after `patience` seconds.
    """
    found = []
    for width in sorted(WIDTHS, reverse=page.viewport_size["width"] > min(WIDTHS)):
        resize(page, width)
        give_up_at = time.monotonic() + patience
        while (seen := faults(page)) and time.monotonic() < give_up_at:
            page.wait_for_timeout(100)
        found += [f"{width} px, {fault}" for fault in seen]
    return found


def resize(page, width):
    page.set_viewport_size({"width": width, "height": 900})
