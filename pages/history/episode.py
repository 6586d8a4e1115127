"""A run that did not deliver all its data, shown with the recovery runs that followed."""

import streamlit as st

from core.services.episodes import Episode
from core.services.runs import Run, Status
from core.timing.dates import shown_in
from pages.widgets import cells, lists, navigation, viewer
from pages.widgets.run_text import recovery_sentence, took, when


def note(episode: Episode) -> str:
    """Summarise the recovery briefly, for a list of runs."""
    tries = len(episode.tries)
    if episode.recovered_by:
        return f"Recovered by run {episode.recovered_by.id}, on try {tries}."
    if episode.recovery:
        return f"Recovering, with {_tries(tries)} so far." if tries else "Recovering."
    return f"Recovery ended after {_tries(tries)}."


def show(episode: Episode, run: Run) -> None:
    now = viewer.caller().workspace.now()
    st.subheader("Recovery", anchor=False)
    st.markdown(_story(episode))
    if run.id != episode.run:
        navigation.run_link(episode.run, f"Run {episode.run}, which fell short")
    if episode.tries:
        lists.show(
            [
                {
                    "Run": cells.run(each.id),
                    "Try": number,
                    "Status": cells.status(each.status),
                    "Started": when(each.started_at),
                    "Took": took(each, now),
                    "Note": shown_in(_result(episode, each), viewer.zone()),
                }
                for number, each in reversed(list(enumerate(episode.tries, 1)))
            ],
            alt="The recovery runs, newest first",
            lesser=["Note"],
            page_size=8,
        )


def _story(episode: Episode) -> str:
    tries = len(episode.tries)
    if by := episode.recovered_by:
        return f"**bynine recovered by itself** on try {tries}, which ended {when(by.finished_at)}."
    if episode.recovery:
        return recovery_sentence(episode.recovery)
    return f"Recovery made {_tries(tries)}, and did not bring all that was owed."


def _result(episode: Episode, run: Run) -> str:
    if run is episode.recovered_by:
        return "It brought all that was owed"
    if run.status is Status.SUCCEEDED:
        return run.warnings[0] if run.warnings else "Some data was still behind"
    return (run.error or "").partition("\n")[0]


def _tries(count: int) -> str:
    return "1 try" if count == 1 else f"{count:,} tries"
