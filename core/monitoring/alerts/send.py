"""Sending alerts through Apprise.

A channel gets its waiting alerts as one message, with retries.
"""

import logging
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, unquote

from core.errors import BynineError, InputError
from core.model.problems import ProblemKind
from core.model.secrets import MASK, Secret
from core.monitoring.alerts.message import MAX_LENGTH, Message, digest
from core.store import alerts, problems
from core.store.workspace import Workspace

if TYPE_CHECKING:
    from apprise import Apprise

TIMEOUT = timedelta(seconds=30)
_FIRST_PAUSE, _MAX_PAUSE = timedelta(seconds=30), timedelta(minutes=30)
_AT_ONCE = 8
# A server that answers 400 or 413 will always refuse the same text, which would block every later
# alert. The retry is therefore shortened.
_REFUSED_TEXT, _SHORT_LENGTH = re.compile(r"error=(400|413)\b"), 300


def send_due(workspace: Workspace) -> None:
    with workspace.store.read() as session:
        channels = alerts.channels_due(session, workspace.now())
    with ThreadPoolExecutor(_AT_ONCE, "bynine: alerts") as pool:
        list(pool.map(partial(_send_waiting, workspace), channels))


def send(url: Secret, message: Message) -> None:
    """Send the message, or raise with the cause. Parts of the URL are masked in the error."""
    with notifier(url).notify(
        message.body, message.title, message.tone, "text", timeout=3 * TIMEOUT.total_seconds()
    ) as result:
        if result:
            return
        said = next((entry.message for entry in result.logs()), "It gave no reason.")
    for part in sorted(re.split(r"[/:@?&=#]", url.reveal())[1:], key=len, reverse=True):
        for spelling in (part, unquote(part)) if len(part) > 2 else ():
            said = said.replace(spelling, MASK)
    raise BynineError(f"The message was not delivered. {said}")


def notifier(url: Secret) -> "Apprise":
    from apprise import Apprise, AppriseAsset, OverflowMode

    # Apprise logs parts of URLs, and its pictures would have the reader's mail program call GitHub.
    logging.getLogger("apprise").propagate = False
    asset = AppriseAsset(
        app_id="bynine", app_desc="bynine", app_url="", image_url_mask="", image_url_logo=""
    )
    ready = Apprise(asset=asset)
    if not ready.add(url.reveal()):
        if scheme := re.match(r"http(s?)://", url.reveal()):
            raise InputError(f"For a webhook, write json{scheme[1]}:// in place of {scheme[0]}.")
        raise InputError("Apprise cannot use that URL. Check it against the service's example.")
    given = parse_qs(url.reveal().partition("?")[2])
    for service in ready:
        # Apprise times out after 4 s. A slow server has the message by then, and a retry would
        # duplicate it.
        if "rto" not in given:
            service.socket_read_timeout = TIMEOUT.total_seconds()
        if "cto" not in given:
            service.socket_connect_timeout = TIMEOUT.total_seconds()
        if "overflow" not in given:
            service.overflow_mode = OverflowMode.TRUNCATE
    return ready


def _room(url: Secret, errors: Sequence[str | None]) -> int:
    """The most characters that the channel accepts, from its service and any earlier refusal."""
    limits = [service.body_maxlen for service in notifier(url) if service.body_maxlen > 0]
    was_refused = any(_REFUSED_TEXT.search(error or "") for error in errors)
    return min([_SHORT_LENGTH if was_refused else MAX_LENGTH, *limits])


def _send_waiting(workspace: Workspace, name: str) -> None:
    """Send a channel's waiting alerts as one message.

    They are claimed first, so that no other worker sends them. The claim expires if this one dies.
    """
    with workspace.store.write() as session:
        channel, now = workspace.definitions(session).alerts.get(name), workspace.now()
        waiting = alerts.unsent(session, name)
        if channel is None:
            for each in waiting:
                session.delete(each.notification)
            return
        is_claimed = any((each.notification.claimed_until or now) > now for each in waiting)
        if is_claimed or not any(each.notification.due_at <= now for each in waiting):
            return
        for each in waiting:
            each.notification.claimed_until = now + 4 * TIMEOUT
    error = None
    try:
        most = _room(channel.url, [each.notification.error for each in waiting])
        send(channel.url, digest([each.alert for each in waiting], most))
    except BynineError as refusal:
        error = str(refusal)
    with workspace.store.write() as session:
        now = workspace.now()
        for _, notification in waiting:
            notification.due_at = now + min(
                _FIRST_PAUSE * 2 ** min(notification.tries, 10), _MAX_PAUSE
            )
            notification.tries += 1
            notification.claimed_until, notification.error = None, error
            notification.sent_at = None if error else now
            session.add(notification)
        if error:
            problems.report(session, ProblemKind.CHANNEL, name, error, now, can_pass=True)
        else:
            problems.close(session, problems.find(session, ProblemKind.CHANNEL, name), now)
