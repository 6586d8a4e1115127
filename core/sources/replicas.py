"""Finding how far a replica has replayed.

Ask before taking the snapshot, which then contains at least that much.
"""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from core.timing.windows import BEGINNING

Ask = Callable[[str], list[dict[str, Any]]]

# A healthy replica is always a moment behind, and is given this long to catch up.
_CATCH_UP_SECONDS = 1.0

# A standby cannot tell an idle primary from an upstream standby that is cut off. So one that has
# replayed no commit for this long is not taken to be current.
QUIET_SECONDS = 15 * 60

_POSTGRES = """
    SELECT greatest(pg_last_wal_receive_lsn(), latest_end_lsn) - '0/0' AS received,
        pg_last_wal_replay_lsn() - '0/0' AS replayed, pid, status,
        extract(epoch FROM coalesce(
            pg_last_xact_replay_timestamp(), (pg_control_checkpoint()).checkpoint_time
        )) AS seconds, extract(epoch FROM now()) AS now
    FROM (SELECT) one LEFT JOIN pg_stat_wal_receiver ON true"""
# A worker that has heard nothing for `wal_receiver_timeout` exits, unless it is stuck itself.
_SUBSCRIBED = """
    SELECT srrelid AS relation,
        srsubstate <> 'r' OR heard IS NULL
            OR now() - heard > nullif(current_setting('wal_receiver_timeout')::interval, '0')
            AS is_behind,
        CASE WHEN srsubstate = 'r' THEN extract(epoch FROM heard) END AS seconds
    FROM pg_subscription_rel, LATERAL (
        SELECT max(latest_end_time) AS heard FROM pg_stat_subscription
        WHERE subid = srsubid AND relid IS NULL AND isfinite(latest_end_time)
    ) worker"""
_MYSQL_DENIED, _MYSQL_SYNTAX = 1227, 1064
# MariaDB, then MySQL from 8.0.22, then older MySQL.
_MYSQL_STATUS = ("SHOW ALL SLAVES STATUS", "SHOW REPLICA STATUS", "SHOW SLAVE STATUS")
# Any user may ask for these.
_MYSQL_SIGNS = """SHOW GLOBAL VARIABLES WHERE Variable_name IN
    ('read_only', 'innodb_read_only', 'gtid_slave_pos', 'gtid_executed', 'server_uuid')"""


@dataclass(frozen=True)
class Replica:
    # None if it does not seem to be behind. BEGINNING if it is behind by an unknown amount.
    replayed_through: datetime | None = None
    unseen: str = ""  # why the lag cannot be seen in full, and the remedy
    is_lag_hidden: bool = False  # it may be further behind than that, and `unseen` says why


def of_postgres(ask: Ask) -> Replica:
    """Describe the lag of a PostgreSQL server that is in recovery."""
    if ask("SELECT to_regproc('aurora_version') AS found")[0]["found"]:
        return _hidden("It is an Aurora replica, whose lag bynine cannot see.")
    (first,) = (state,) = ask(_POSTGRES)
    unseen = ""
    if first["pid"] and not first["status"]:
        unseen = (
            "It is a replica, and this user cannot see how far its primary is ahead of what it has "
            "received. Grant the user pg_read_all_stats."
        )
    if first["pid"] and first["received"] and first["status"] in (None, "streaming"):
        due = time.monotonic() + _CATCH_UP_SECONDS
        while state["replayed"] < first["received"] and time.monotonic() < due:
            time.sleep(0.05)
            (state,) = ask(_POSTGRES)
        if state["replayed"] >= first["received"]:
            if state["now"] - state["seconds"] > QUIET_SECONDS:
                return _hidden(
                    "It is a replica that has replayed no commit for a while, and cannot tell an "
                    "idle primary from another replica upstream that is behind. Have the primary "
                    "commit something every few minutes, or read from the primary."
                )
            return Replica(None, unseen)
    return Replica(_instant(state["seconds"]), unseen)


def of_subscriber(ask: Ask) -> tuple[Replica, dict[int, datetime | None]]:
    """Describe the lag of a database that is fed by logical replication.

    Also returns each subscribed table by oid, with how far it has got, or None if it does not seem
    to be behind.
    """
    tables = {
        row["relation"]: _instant(row["seconds"]) if row["is_behind"] else None
        for row in ask(_SUBSCRIBED)
    }
    unseen = "It has a subscription. bynine sees when that stops or is stuck, but not its backlog."
    oldest = min(filter(None, tables.values()), default=None)
    return Replica(oldest, unseen, is_lag_hidden=True), tables


def of_mysql(ask: Ask) -> Replica | None:
    asked_at = datetime.now(UTC)
    unseen = "The server does not say whether it is a replica that is behind."
    for statement in _MYSQL_STATUS:
        try:
            channels = ask(statement)
        except Exception as error:
            if error.args[:1] == (_MYSQL_DENIED,):
                unseen = (
                    "This user cannot see whether it is a replica that is behind. Grant "
                    "the user REPLICATION CLIENT, or on MariaDB SLAVE MONITOR."
                )
                break
            if error.args[:1] != (_MYSQL_SYNTAX,):
                raise
        else:
            return _behind(channels, asked_at) if channels else None
    return Replica(None, unseen, is_lag_hidden=_looks_like_a_replica(ask))


def _looks_like_a_replica(ask: Ask) -> bool:
    """Whether the server is read-only, or has applied another server's transactions."""
    signs = {row["Variable_name"]: row["Value"] for row in ask(_MYSQL_SIGNS)}
    return bool(
        "ON" in (signs.get("read_only"), signs.get("innodb_read_only"))
        or signs.get("gtid_slave_pos")
        or _server_uuids(signs.get("gtid_executed", "")) - {signs.get("server_uuid")}
    )


def _behind(channels: list[dict[str, Any]], asked_at: datetime) -> Replica:
    """Describe a MySQL replica from its channels. A stopped or cut-off one has a null lag."""
    lags: list[Any] = [
        c.get("Seconds_Behind_Source", c.get("Seconds_Behind_Master")) for c in channels
    ]
    if None in lags:
        return Replica(BEGINNING)
    lag = max(lags)
    # The lag is rounded down to whole seconds, so add one.
    through = asked_at - timedelta(seconds=lag + 1) if lag else None
    if any(map(_is_cascading, channels)):
        unseen = "It is a replica of another replica, whose own lag bynine cannot see."
        return Replica(through, unseen, is_lag_hidden=True)
    return Replica(through)


def _is_cascading(channel: dict[str, Any]) -> bool:
    """Whether the channel's transactions were written on a server other than their sender."""
    if "Gtid_Slave_Pos" in channel:  # MariaDB: each domain's last, as domain-server-number
        writers = set(re.findall(r"\d+-(\d+)-\d+", channel["Gtid_Slave_Pos"]))
        sender = str(channel["Master_Server_Id"])
    else:
        writers = _server_uuids(channel.get("Retrieved_Gtid_Set", ""))
        sender = channel.get("Source_UUID") or channel.get("Master_UUID", "")
    return bool(writers) and sender not in writers


def _server_uuids(gtid_set: str) -> set[str]:
    return set(re.findall(r"[0-9a-f-]{36}(?=:)", gtid_set))


def _hidden(reason: str) -> Replica:
    return Replica(None, reason, is_lag_hidden=True)


def _instant(seconds: Any) -> datetime:
    return BEGINNING if seconds is None else datetime.fromtimestamp(float(seconds), UTC)
