"""Parsing a list of sites against the existing ones, into new sites, problems and questions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from core import files
from core.errors import InputError
from core.geo import locations
from core.geo.cities import folded
from core.geo.countries import PARENT_OF
from core.geo.locations import ContradictionError, Location
from core.geo.typed_zones import typed_zone
from core.geo.zone_hints import WhichZoneError
from core.geo.zone_names import zone_name
from core.importers.sites import columns
from core.importers.sites.answers import answer_for, subject_of
from core.model.definitions import Definitions, named
from core.model.sites import MAX_SITES, Site, contradiction
from core.model.validation import validated

_MAX_NAME = 200
_UNSEEN = re.compile(r"[\s\x00-\x1f\u200b\ufeff]+")
_TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|sum", re.I)
_HEADING_END = re.compile(r"( region| offices)?:?$", re.I)
_REGION = re.compile(
    r"(apac|apj|anz|emea|mea|mena|dach|latam|amer|noram|nordics|benelux|asia[ -]pacific|oceania"
    r"|middle east|((north|south|latin|central) )?americas?|europe|asia|africa)"
    r"( region| offices)?:?",
    re.I,
)


@dataclass(frozen=True)
class Question:
    subject: str  # the key for its answer
    doubt: str
    candidates: list[str]
    rows: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Problem:
    row: int
    site: str
    message: str

    def __str__(self) -> str:
        return f"Row {self.row}{f' ({self.site[:60]})' if self.site else ''}: {self.message}"


@dataclass(frozen=True)
class SiteImport:
    """The result of parsing a site list.

    `sites` has the valid rows. A row with an unanswered question is listed in `problems`.
    """

    definitions: Definitions  # the definitions that the file was compared with
    ignored_columns: list[str]
    headings: list[str] = field(default_factory=list)  # rows that name the region of those below
    sites: dict[str, Site] = field(default_factory=dict)
    rows: dict[str, int] = field(default_factory=dict)
    cells: dict[int, dict[str, str]] = field(default_factory=dict)  # by row, as in the file
    guessed_weeks: set[str] = field(default_factory=set)  # sites that take their country's week
    problems: list[Problem] = field(default_factory=list)
    questions: dict[str, Question] = field(default_factory=dict)


def read(
    file: Path | bytes,
    definitions: Definitions,
    answers: Mapping[str, str],
    encoding: str | None = None,
    corrections: Mapping[int, Mapping[str, str] | None] | None = None,
) -> SiteImport:
    """Parse a site list. Nothing is saved.

    `answers` gives a zone for each question's subject. `corrections` replaces cells by row number,
    and a correction of None leaves the row out.
    """
    table = files.read(file, known=columns.KNOWN, max_rows=MAX_SITES, encoding=encoding)
    at = columns.positions(table)
    unused = [name for i, name in enumerate(table.header) if i not in at.values()]
    parsed = SiteImport(definitions, unused)
    reader = _Reader(parsed, {text.casefold(): zone_name(zone) for text, zone in answers.items()})
    for row in table.rows:
        cells = {key: _UNSEEN.sub(" ", row.cells[column]).strip() for key, column in at.items()}
        parsed.cells[row.number] = dict(cells)
        if corrections and row.number in corrections:
            if (typed := corrections[row.number]) is None:
                continue
            cells |= {key: _UNSEEN.sub(" ", text).strip() for key, text in typed.items()}
        label = _lone_label(cells)
        if _REGION.fullmatch(label) and label.lower() not in reader.spellings:
            parsed.headings.append(label)
        elif row.cells != table.header and not _TOTAL.fullmatch(label):
            reader.add(row.number, cells)
    if not (parsed.sites or parsed.problems or corrections):
        raise InputError("The file has column names, but no sites under them.")
    if (count := len(definitions.sites.keys() | parsed.sites.keys())) > MAX_SITES:
        raise InputError(f"That would make {count:,} sites, and the limit is {MAX_SITES:,}.")
    return parsed


def _lone_label(cells: Mapping[str, str]) -> str:
    """Return the row's only text about a place, or "". Headings and totals look like that."""
    words = [cells[key] for key in ("name", "zone", "city", "country") if cells.get(key)]
    if not words and [text for text in cells.values() if text] == [cells.get("region")]:
        return cells["region"]
    return words[0] if len(words) == 1 else ""


class _Reader:
    def __init__(self, parsed: SiteImport, answers: Mapping[str, str]) -> None:
        definitions = parsed.definitions
        self.definitions, self.answers, self.parsed = definitions, answers, parsed
        self.spellings = {name.lower(): name for name in definitions.sites}
        self.regions = {site.region.lower(): site.region for site in definitions.sites.values()}
        self.seen: dict[str, tuple[int, dict[str, str]]] = {}

    def add(self, number: int, cells: dict[str, str]) -> None:
        name = cells.pop("name", "") or cells.get("city", "")
        name = self.spellings.setdefault(name.lower(), name)
        first, first_cells = self.seen.setdefault(name, (number, cells))
        try:
            if not name:
                raise InputError("It has no name.")
            if first_cells != cells:
                raise InputError(f"Row {first} has the same name. Give each site its own.")
            if first == number:
                self.parsed.sites[name] = self._site(number, name, cells)
                self.parsed.rows[name] = number
        except InputError as error:
            self.parsed.problems.extend(Problem(number, name, each) for each in error.problems)

    def _site(self, number: int, name: str, cells: Mapping[str, str]) -> Site:
        old = self.definitions.sites.get(name)
        given: dict[str, Any] = {}
        problems = []
        if len(name) > _MAX_NAME:
            problems.append(f"A name has at most {_MAX_NAME} characters.")
        for key, text in cells.items():
            try:
                if (value := columns.value(key, text)) is not None:
                    given[key] = value
                    for job in given[key] if key == "jobs" else ():
                        named("job", self.definitions.jobs, job)
            except InputError as error:
                problems.append(f"{key}: {error}")
        row = Location(
            name,
            given.get("zone", ""),
            given.get("city", ""),
            given.pop("state", ""),
            given.get("country"),
        )
        # Without a zone, a misspelt country would also fail the lookup and be reported twice.
        if row.zone or not any(problem.startswith("country:") for problem in problems):
            try:
                given |= self._location(number, row, old)
            except InputError as error:
                problems.insert(0, str(error))
        if problems:
            raise InputError(*problems)
        given |= self._region(given.get("region"), is_new=old is None)
        if row.city and folded(row.city) == folded(name):
            given["city"] = None
        entry = (old.chosen() if old else {}) | given
        site = validated(Site, entry)
        if "workweek" not in entry:
            self.parsed.guessed_weeks.add(name)
        if row.state and contradiction(name, site):  # Kentucky's Paris is not the one in Texas
            return validated(Site, entry | {"city": f"{row.place}, {row.state}"})
        return site

    def _region(self, region: str | None, *, is_new: bool) -> dict[str, str]:
        """Return the site's region, spelt as existing sites spell it, so `emea` becomes `EMEA`.

        The spelling matters because grants and alerts refer to regions by name. A heading row gives
        a region only to new sites.
        """
        if not region and is_new and self.parsed.headings:
            region = _HEADING_END.sub("", self.parsed.headings[-1])
        return {"region": self.regions.setdefault(region.lower(), region)} if region else {}

    def _location(self, number: int, row: Location, old: Site | None) -> dict[str, str | None]:
        if old and _is_unmoved(row, old):
            if not row.zone or _still_fits(row, old):
                return {"zone": old.zone, "country": old.country}
            row = row._replace(city=row.city or old.city or "")
        try:
            zone = locations.zone_of(row)
        except WhichZoneError as question:
            zone = self._answer(number, row, question, old)
        country = locations.country_of(row, zone)
        return {"zone": zone, "country": country} if country else {"zone": zone}

    def _answer(
        self, number: int, row: Location, question: WhichZoneError, old: Site | None
    ) -> str:
        answer = answer_for(row, question, self.answers)
        # If the site is already in one of the candidate zones, the question was answered before.
        # But a zone that contradicts the place may mean that the site has moved, so that is asked
        # again.
        is_contradiction = isinstance(question, ContradictionError)
        if not answer and old and old.zone in question.zones[-1 if is_contradiction else 0 :]:
            return old.zone
        subject = subject_of(row, question)
        asked = Question(subject, question.doubt, question.candidates)
        self.parsed.questions.setdefault(subject.casefold(), asked).rows.append(number)
        if not answer:
            raise question
        return answer


def _is_unmoved(row: Location, old: Site) -> bool:
    same_city = not row.city or folded(row.city) == folded((old.city or row.name).partition(",")[0])
    same_city |= folded(row.city) == folded(old.city or "")
    return same_city and row.country in (None, old.country, PARENT_OF.get(old.country or ""))


def _still_fits(row: Location, old: Site) -> bool:
    """Whether an existing site can keep its zone, given the zone that the row names.

    A vague name such as CST keeps any zone that fits it, unless that zone contradicts the site's
    place.
    """
    typed = typed_zone(row.zone)
    if typed.is_exact:
        return typed.usual == old.zone
    return bool(typed.fitting([old.zone])) and not contradiction(row.name, old)
