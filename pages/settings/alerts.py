"""The Alerts section: the channels that alerts go to, and the latest alerts."""

import streamlit as st

from core.errors import InputError
from core.model.alerts import Channel
from core.services import alerts
from core.services.alerts import AlertNotification, ChannelHealth
from core.text import counted
from core.timing.dates import show
from pages.settings.fields import confirm_removal, site_choices
from pages.widgets import cells, forms, lists, status, viewer
from pages.widgets.forms import Form
from pages.widgets.text import errors_shown, plain

_EXAMPLES = """
| For | Write |
| --- | --- |
| Mail | `mailtos://USER:PASSWORD@smtp.example.com?to=bi@example.com` |
| Teams | `workflows://HOST/WORKFLOW/SIGNATURE` |
| Slack | `slack://TOKEN_A/TOKEN_B/TOKEN_C` |
| A webhook | `jsons://example.com/hook` |
| A URL kept in the environment | `env:ALERT_URL` |
"""


def section() -> None:
    caller = viewer.caller()
    channels = alerts.channels(caller)
    if not channels:
        st.markdown(
            "**Nobody is told when data is late.** Add a channel for the admins, who get every "
            "alert, and one for each site or region that wants its own."
        )
    elif any(each.channel.admins for each in channels):
        st.markdown(f"**Alerts go to {counted(len(channels), 'channel')}**, each alert once.")
    else:
        st.markdown("**No channel is the admins'**, so nobody is told of a failed run.")
    for each in channels:
        _card(each)
    if is_demo := caller.workspace.is_demo:
        st.info("The demo sends no alerts. Run `bynine up` to add your own channels.")
    if st.button("Add a channel", type="primary", icon=":material/add_alert:", disabled=is_demo):
        _form("", None)
    if latest := alerts.latest(caller):
        st.header("Latest alerts", anchor=False)
        zone = viewer.zone()
        lists.show([_row(each, zone) for each in latest], alt="Alerts, newest first", page_size=20)


def _card(health: ChannelHealth) -> None:
    name, channel = health.name, health.channel
    gets = "every alert"
    if not channel.admins:
        gets = f"the alerts for {', '.join(channel.regions + channel.sites)}"
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(
                f"**{plain(name)}** &nbsp; :gray[{plain(channel.url)}]  \nGets {plain(gets)}.",
                width="stretch",
            )
            buttons = st.container(horizontal=True, width="content")
            is_tested = buttons.button("Send a test", key=f"test {name}", icon=":material/send:")
            if buttons.button("Edit", key=f"edit {name}"):
                _form(name, channel)
            if buttons.button("Remove", key=f"remove {name}"):
                confirm_removal(("alerts", name), channel, _removal_note(health))
        if health.fault:
            st.error(plain(health.fault))
        elif health.error:
            waiting = f"{counted(health.waiting, 'alert')} will be tried again."
            st.warning(f"{plain(health.error)} {waiting}")
        if is_tested:
            with errors_shown(), st.spinner("Sending"):
                alerts.send_test(viewer.caller(), name)
                st.success("The test message was taken. Check that it arrived.")


def _removal_note(health: ChannelHealth) -> str:
    waiting = f" and its {counted(health.waiting, 'unsent alert')}" if health.waiting else ""
    return f"Its URL{waiting} will be deleted, and it gets no more alerts."


@forms.dialog("Alert channel", width="medium")
def _form(form: Form[None], name: str, old: Channel | None) -> None:
    name = form.field(st.text_input)(
        "Name", name, disabled=bool(old), placeholder="bi-team", autocomplete="off"
    )
    url = form.secret(
        "Apprise URL",
        name="url",
        is_stored=bool(old),
        help="It is stored encrypted, and never shown again.",
    )
    st.expander("Examples", type="compact").markdown(_EXAMPLES)
    admins = form.field(st.toggle, "admins")(
        "For the admins",
        old.admins if old else True,
        help="Every site's alerts, and failed, missed and slow runs with each error's first line.",
    )
    st.caption("Any other channel gets only the alerts for these:")
    sites, regions = site_choices(form, old.sites if old else (), old.regions if old else ())
    if form.button("Save", type="primary"):
        with form.saving(f"Saved {name}.", about="url"):
            # A workspace file may give both, and such a channel must stay editable.
            had_both = old and old.admins and (old.sites or old.regions)
            if admins and (sites or regions) and not had_both:
                raise InputError(
                    "admins: The admins' channel gets every alert. Turn that off, or clear its "
                    "sites and regions."
                )
            if not (admins or sites or regions):
                raise InputError("sites: Choose sites or regions, or make it the admins' channel.")
            fields: dict[str, object] = {"admins": admins, "sites": sites, "regions": regions}
            if url or not old:  # an empty field keeps the stored URL
                fields["url"] = url
            alerts.save_channel(viewer.caller(), name.strip(), fields, old)


def _row(posted: AlertNotification, zone: str) -> lists.Row:
    alert, sending = posted
    state = cells.status("delivered" if sending.sent_at else "queued")
    if sending.error:
        state = cells.status("failed", f"Tried {counted(sending.tries, 'time')}")
    return {
        "Raised": show(alert.raised_at, zone),
        "Alert": status.word(alert.kind),
        "About": alert.subject,
        "Channel": sending.channel,
        "Delivery": state,
        "Text": alert.text,
    }
