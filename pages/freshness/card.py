"""A site's status as a card. It is plain HTML, which a phone draws sooner than a chart."""

from datetime import datetime, timedelta
from html import escape
from pathlib import Path

import streamlit as st

from core.freshness.status import SiteStatus
from core.services.forecast import SiteForecast
from core.services.freshness import SiteFreshness
from core.timing.dates import show, with_site_name
from core.timing.zones import day_start
from pages.widgets import status


def style() -> None:
    st.html(Path(__file__).with_name("style.css"))


def shown_status(each: SiteFreshness) -> str:
    return "accepted" if each.acceptance and each.status is SiteStatus.PARTIAL else each.status


def large(each: SiteFreshness, coming: SiteForecast) -> None:
    as_of = with_site_name(show(each.freshness.as_of, each.site.zone), each.name, each.site.zone)
    clock = f'<p class="fresh-small">As of {escape(as_of)}</p>'
    st.html(_card(each, "fresh-large", _forecast(each, coming, with_reason=True) + clock))


def small(each: SiteFreshness, coming: SiteForecast | None) -> None:
    st.html(_card(each, "", _forecast(each, coming, with_reason=False) if coming else ""))


def _card(each: SiteFreshness, size: str, footer: str) -> str:
    look = status.look(shown_status(each))
    word = status.word(each.status) + (", accepted" if shown_status(each) == "accepted" else "")
    cause = f'<p class="fresh-cause">{escape(each.cause)}</p>' if each.cause else ""
    return (
        f'<section class="fresh-card {size}" style="--tone:{look.colour}" '
        f'data-minute="{each.freshness.as_of:%H:%M}">'
        f'<p class="fresh-site">{escape(each.name)}</p>'
        f'<p class="fresh-status"><span aria-hidden="true">{look.mark}</span>{word}</p>'
        f'<p class="fresh-sentence">{escape(each.sentence)}</p>{cause}{_yesterday(each)}{footer}'
        "</section>"
    )


def _forecast(each: SiteFreshness, coming: SiteForecast, *, with_reason: bool) -> str:
    """Return the forecast as HTML.

    A small card gives the reason only for bad news, and shows nothing if the chance is unknown.
    """
    if coming.forecast.decider is None or (coming.forecast.chance is None and not with_reason):
        return ""
    mark = f'<span aria-hidden="true">{status.RISKY.mark}</span> ' if coming.is_doubtful else ""
    # The card's own sentence has already said when today's data should come.
    headline = coming.short_headline if coming.day == each.day else coming.headline
    said = f"<p><strong>{mark}{escape(headline)}</strong></p>"
    if with_reason or coming.is_doubtful:
        said += f'<p class="fresh-reason">{escape(coming.reason)}</p>'
    return f'<div class="fresh-forecast">{said}</div>'


def _yesterday(each: SiteFreshness) -> str:
    """Yesterday as a bar, filled as far as the data goes."""
    through, cutoff = each.freshness.data_through, each.freshness.promise.cutoff
    if through is None:
        return ""
    yesterday = each.day - timedelta(days=1)
    share = _share(through, day_start(yesterday, each.site.zone), cutoff)
    return (
        f'<div class="fresh-bar" role="img" aria-label="{share}% of yesterday is there">'
        f'<div style="width:{share}%"></div></div><div class="fresh-axis"><span>00:00</span>'
        f"<span>{yesterday:%A} {yesterday.day} {yesterday:%B}</span><span>24:00</span></div>"
    )


def _share(through: datetime, start: datetime, end: datetime) -> int:
    """Rounded down, so that the bar is never full while a minute is missing."""
    return max(0, min(100, 100 * (through - start) // max(end - start, timedelta.resolution)))
