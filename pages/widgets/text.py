"""Showing users' text, and errors, as text."""

import html
import re
from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from core.errors import BynineError
from pages.widgets.error_words import in_page_words

_MAX_PROBLEMS = 20


def plain(text: object) -> str:
    """Text that Markdown shows as it is. Labels, captions, titles and alerts are all Markdown."""
    escaped = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", str(text))
    # Streamlit finds links, emoji and icons after escapes are gone; a word joiner hides them.
    return re.sub(r"(\\[:@](?=\S)|www(?=\\\.))", "\\1\u2060", escaped)


def chart_text(text: object) -> str:
    """Text that Plotly shows as it is, in labels and hovers."""
    return html.escape(str(text), quote=False).replace("%{", "%&#123;")


def show_error(error: BynineError) -> None:
    lines = in_page_words(str(error)).splitlines()
    if len(lines) > _MAX_PROBLEMS:
        lines[_MAX_PROBLEMS:] = [f"... and {len(lines) - _MAX_PROBLEMS:,} more."]
    st.error("  \n".join(map(plain, lines)))


@contextmanager
def errors_shown() -> Iterator[None]:
    """Show a refusal where it happened, and carry on with the rest of the page."""
    try:
        yield
    except BynineError as error:
        show_error(error)
