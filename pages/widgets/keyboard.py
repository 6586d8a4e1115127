"""Making Enter save a form whose fields respond to each other.

Streamlit submits on Enter only inside `st.form`, where fields cannot do that.
"""

import streamlit as st

# Starts the key of a container whose primary button is pressed by Enter.
SAVED_BY_ENTER = "saved-by-enter"

_SCRIPT = """<div class="enter-handler">
<style>[data-testid="stElementContainer"]:has(.enter-handler) { display: none; }</style>
<script>
window.bynineEnterSaves ??= (event) => {
  if (event.key !== "Enter" || event.repeat || event.isComposing) return;
  const form = event.target.closest('[class*="st-key-saved-by-enter"]');
  const text = "input:is([type=text], [type=password], [type=number]):not([role=combobox])";
  if (form && event.target.matches(text)) {
    // A moment later, so that the field has sent its text first.
    setTimeout(() => form.querySelector('button[kind="primary"]')?.click(), 100);
  }
};
document.addEventListener("keydown", window.bynineEnterSaves, true);
</script></div>"""


def handle_enter() -> None:
    """Add the script to the page. It takes no room, and adding it twice does no harm."""
    st.html(_SCRIPT, unsafe_allow_javascript=True)
