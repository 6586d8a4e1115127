"""Errors are worded for the workspace file. This puts them in the words that pages use."""

import re
from typing import NamedTuple

from core.model.consistency import noun
from core.model.definitions import SECTIONS, SINGLE

_NAMED_SECTIONS = "|".join(each for each in SECTIONS if each not in SINGLE)
# As in `slices.2.to: ...`, `sites."New York": ...` and `lookback: ...`.
_PLACED = re.compile(
    rf'(?:warehouse(?:\.|(?=:))|(?P<section>{_NAMED_SECTIONS})\.(?:"(?P<quoted>.*?)"|(?P<name>[\w-]+))\.?)?'
    r"(?P<keys>[a-z_]+(?:\.[\w-]+)*)?: (?P<message>.*)",
    re.S,
)
# Messages that name no key, because they also serve commands, by the field that they are about.
_MESSAGES_ABOUT = {
    "schema": re.compile(r"^A schema's name |takes a schema\."),
    "name": re.compile(
        r"^A (\w+'s )?name |^There is already an? (site|account) |(a|another) name\.$"
        r"|only in letter case\.$|cannot be an account's name"
    ),
    "password": re.compile(r"^(A|Give a|Type the) password\b"),
    "role": re.compile(r" is the only admin\."),
    "current_password": re.compile(r"^The current password "),
    "exclude": re.compile(r", so it cannot be left out\.$"),
    "mask": re.compile(r"^'.*' is (masked, |.*(hash, not blank|cannot be masked)\.$)"),
    "deletes": re.compile(r"needs a key, to tell which rows have gone\.$"),
    "datasets": re.compile(r"^Dataset '.*' is not sliced"),
    "reason": re.compile(r"^Give (a|the) reason\b"),
    "owner": re.compile(r"^Say who owns "),
    "last_day": re.compile(r"^It (cannot|must) expire "),
}
_KEY_LABELS = {"to": "destination", "extract": "datasets", "workweek": "working week", "url": "URL"}
_PAGE_WORDS = {
    "Give it a slice_column or a parent, or set shared = true if": (
        "In Settings, Datasets, give it a slice column or a parent. Or, under More options, tick "
        '"Every slice may have all of it" if'
    ),
    "add ?host_key=SHA256:... to the URL, or the key to known_hosts": (
        "enter it as the destination's Host key fingerprint"
    ),
    'deletes = "mark" needs': "Marking them needs",
    'deletes = "keep" needs': "Keeping them needs",
    'With deletes = "remove"': 'With "Remove them"',
    'With deletes = "keep"': 'With "Keep them"',
    "run `bynine mirror` with --exclude": "edit their datasets",
    'For seconds, use { every = "30s" }': "For seconds, choose Fixed rate",
    "The url must": "It must",
    " a slice_column": " a slice column",
}


class Problem(NamedTuple):
    entry: str  # such as "Slice 2", or nothing
    key: str  # the file's key, such as "to", or nothing
    message: str

    def __str__(self) -> str:
        where = ", ".join(filter(None, [self.entry, label_of(self.key)]))
        return f"{where[0].upper()}{where[1:]}: {self.message}" if where else self.message


def label_of(key: str) -> str:
    """What pages call a key of the workspace file, for use inside a sentence."""
    return _KEY_LABELS.get(key) or key.replace("_", " ")


def parsed(problem: str) -> Problem:
    """Split one of an InputError's problems into its place and its message."""
    entry, key, message = "", "", problem
    if found := _PLACED.fullmatch(problem):
        key, message = (found["keys"] or "").partition(".")[0], found["message"]
        if found["section"]:
            entry = f"{noun(found['section'])} {found['quoted'] or found['name']}"
    if not key:
        key = next((name for name, words in _MESSAGES_ABOUT.items() if words.search(message)), "")
    return Problem(entry, key, in_page_words(message))


def in_page_words(message: str) -> str:
    for in_file, on_page in _PAGE_WORDS.items():
        message = message.replace(in_file, on_page)
    return re.sub(r"\[(?:Errno|WinError) -?\d+\] ", "", message)
