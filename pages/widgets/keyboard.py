"""Making Enter do what users expect, in the two places where Streamlit ignores it.

Streamlit submits on Enter only inside `st.form`, whose fields cannot respond to each other. And a
date field sends its value only when its calendar closes.
"""

import streamlit as st

SAVED_BY_ENTER = (
    "saved-by-enter"  # starts the key of a container whose primary button Enter presses
)

_SCRIPT = """<div class="enter-handler">
<style>[data-testid="stElementContainer"]:has(.enter-handler) { display: none; }</style>
<script>
window.bynineOnEnter ??= (event) => {
  if (event.key !== "Enter" || event.repeat || event.isComposing) return;
  const field = event.target;
  const form = field.closest('[class*="st-key-saved-by-enter"]');
  const text = "input:is([type=text], [type=password], [type=number]):not([role=combobox])";
  const datePart = '[data-testid="stDateInput"] [role=spinbutton]';
  if (form && field.matches(text)) {
    // A moment later, so that the field has sent its text first.
    setTimeout(() => form.querySelector('button[kind="primary"]')?.click(), 100);
  } else if (field.matches(datePart) && !field.closest("[role=dialog]")) {
    // Escape closes the calendar. In a dialog it could close the dialog instead.
    field.dispatchEvent(new KeyboardEvent("keydown", { key: "Escape", bubbles: true }));
  }
};
document.addEventListener("keydown", window.bynineOnEnter, true);
</script></div>"""


def handle_enter() -> None:
    """Add the script to the page. It takes no room, and adding it twice does no harm."""
    st.html(_SCRIPT, unsafe_allow_javascript=True)
