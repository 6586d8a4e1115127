"""The rules that span entries: names, references, cycles and the budget."""

import re
from collections.abc import Collection, Iterator
from datetime import timedelta
from operator import attrgetter

from core.errors import InputError, suggestion, unknown
from core.model.definitions import SINGLE, Definitions, Place
from core.model.destinations import SLICE, is_url
from core.model.graph import is_pattern, matching
from core.model.sites import MAX_SITES
from core.model.steps import ExtractStep, PublishStep
from core.model.validation import place_name
from core.timing.durations import format_duration

_MAX_SUGGESTIONS = 20  # each suggestion searches every name, which is slow
_NAME_RULES = {
    "steps": (
        r"(?!(?i:_bynine))[A-Za-z_][A-Za-z0-9_]{0,62}",
        "A step's name is its table's name: up to 63 letters, digits and underscores.",
    ),
    "datasets": (
        r"(?!(?i:con|prn|aux|nul|com\d|lpt\d)$)\w[\w-]{0,62}",
        "A dataset's name is also a file name: up to 63 letters, digits, hyphens and underscores.",
    ),
}
_ANY_NAME = (
    r"(?=\S)[^\x00-\x1f]{1,200}(?<=\S)",
    "A name has 1 to 200 characters on one line, and no space at either end.",
)
# For each section, the keys that refer to other entries, and the section that they refer to.
_REFERENCES = {
    "sites": {"jobs": "jobs"},
    "slices": {"sites": "sites"},
    "alerts": {"sites": "sites"},
    "datasets": {"connection": "connections", "parent.dataset": "datasets"},
    "steps": {"extract": "datasets", "needs": "steps"},
    "jobs": {"targets": "steps", "trigger.schedule": "schedules"},
}


def inconsistencies(definitions: Definitions, invalid: Collection[Place] = ()) -> list[str]:
    """Return a message for every broken rule.

    `invalid` lists entries that failed their own validation. They are already reported, so a
    reference to one is not an error.
    """
    return [
        *_names(definitions),
        *_references(definitions, invalid),
        *_parents(definitions),
        *_deliveries(definitions),
        *_step_order(definitions),
        *_tables(definitions, invalid),
        *(() if ("plan", "") in invalid else _budget(definitions)),
    ]


def references(definitions: Definitions) -> Iterator[tuple[Place, str, Place]]:
    """Yield each reference between entries as (referring entry, its key, entry referred to)."""
    for place, entry in definitions.entries().items():
        for key, section in _REFERENCES.get(place[0], {}).items():
            # the key may be unset, or belong to another kind
            if getattr(entry, key.partition(".")[0], None):
                given = attrgetter(key)(entry)
                for name in [given] if isinstance(given, str) else given or ():
                    yield place, key, (section, name)


def noun(section: str) -> str:
    """Return the singular noun for an entry of this section, for messages."""
    return "alert channel" if section == "alerts" else section.removesuffix("s")


def _names(definitions: Definitions) -> Iterator[str]:
    seen: dict[Place, str] = {}
    for section, name in definitions.entries():
        pattern, rule = _NAME_RULES.get(section, _ANY_NAME)
        if section not in SINGLE and not re.fullmatch(pattern, name):
            yield f"{place_name((section, name))}: {rule}"
        # Slice ids are values in the source, where two may differ only in letter case.
        if section != "slices" and seen.setdefault((section, name.lower()), name) != name:
            other = seen[section, name.lower()]
            yield f"{place_name((section, name))}: It differs from '{other}' only in letter case."
    if len(definitions.sites) > MAX_SITES:
        yield f"sites: There are {len(definitions.sites):,}, and the limit is {MAX_SITES:,}."


def _references(definitions: Definitions, invalid: Collection[Place]) -> Iterator[str]:
    misses = 0
    for place, key, (section, name) in references(definitions):
        known = getattr(definitions, section)
        if section == "steps" and is_pattern(name):
            others = [each for kind, each in invalid if kind == section]
            others += definitions.graph.needs[place[1]] if key == "needs" else known
            if not matching([name], others):
                yield f"{place_name(place)}.{key}: No step matches '{name}'."
        elif name not in known and (section, name) not in invalid:
            misses += 1
            near = known if misses <= _MAX_SUGGESTIONS else ()
            yield f"{place_name(place)}.{key}: {unknown(section[:-1], name, near)}"
    regions = {site.region for site in definitions.sites.values()}
    for name, channel in definitions.alerts.items():
        for region in set(channel.regions) - regions:
            yield f"{place_name(('alerts', name))}.regions: {unknown('region', region, regions)}"


def _parents(definitions: Definitions) -> Iterator[str]:
    datasets = definitions.datasets
    for name, child in datasets.items():
        if not child.parent or (parent := datasets.get(child.parent.dataset)) is None:
            continue
        prefix = f"{place_name(('datasets', name))}.parent: '{child.parent.dataset}'"
        chain = [name, child.parent.dataset]
        while chain[-1] in datasets and chain[-1] not in chain[:-1] and datasets[chain[-1]].parent:
            chain.append(attrgetter("parent.dataset")(datasets[chain[-1]]))
        if chain[-1] == name:
            yield f"{prefix} leads back to it, and to no slice column: {' -> '.join(chain)}."
        elif parent.connection != child.connection:
            yield f"{prefix} is on another connection, so the two cannot be joined."
        elif not parent.slice_column:
            yield f"{prefix} is not sliced. Give it a slice_column, or a parent of its own."
        elif not parent.key:
            yield f"{prefix} has no key for `on` to match."
        elif len(parent.key) != len(child.parent.on):
            key = ", ".join(parent.key)
            yield f"{prefix} has the key ({key}), and `on` needs a column for each, in that order."


def _deliveries(definitions: Definitions) -> Iterator[str]:
    if is_url(definitions.settings.package_folder or ""):
        yield (
            "settings.package_folder: It must be a folder. To send packages to a server, "
            "give a step or a slice a `to`."
        )
    for name, step in definitions.steps_of(ExtractStep).items():
        for dataset in step.extract:
            try:
                if step.format and dataset in definitions.datasets:
                    definitions.check_packable(dataset)
            except InputError as error:
                yield f"{place_name(('steps', name))}.extract: {error}"
    owners: dict[str, str] = {}
    for id, each in definitions.slices.items():
        to = each.to and not each.to.variable and str(each.to.address())
        if to and SLICE not in to and owners.setdefault(to, id) != id:
            place = place_name(("slices", id))
            yield (
                f"{place}.to: Slice {owners[to]} is sent there too. Keep them apart with {SLICE}, "
                f"or send slice {id} elsewhere."
            )


def _step_order(definitions: Definitions) -> Iterator[str]:
    steps = definitions.steps
    for name, step in steps.items():
        for need in step.needs:
            if need in steps and steps[need].layer.rank > step.layer.rank:
                yield (
                    f"steps.{name}.needs: '{need}' is in {steps[need].layer}, "
                    f"which runs after {step.layer}."
                )
    if cycle := definitions.graph.cycle:
        yield f"steps.{cycle[0]}.needs: These steps need each other: {' -> '.join(cycle)}."


def _tables(definitions: Definitions, invalid: Collection[Place]) -> Iterator[str]:
    graph, taken = definitions.graph, {name.lower() for name in definitions.steps}
    for table, name in graph.step_of_table.items():
        if table != name and (len(table) > 63 or table.lower() in taken):
            yield f"steps.{name}.history: Its table, {table}, has a step's name or over 63 letters."
    reported = [name for section, name in invalid if section == "steps"]
    for name, step in definitions.steps_of(PublishStep).items():
        for given in step.publish:
            if not matching([given], [*graph.published[name], *reported]):
                yield (
                    f"steps.{name}.publish: No table of {step.layer} or an earlier layer matches "
                    f"'{given}'.{suggestion(given, graph.step_of_table.keys() - {given})}"
                )


def _budget(definitions: Definitions) -> Iterator[str]:
    plan, starts = definitions.plan, len(definitions.schedules)
    budget = format_duration(plan.budget)
    if plan.budget > timedelta(days=1):
        yield f"plan.budget: {budget} is longer than a day."
    elif not plan.fits(starts):
        yield (
            f"plan.budget: {starts} starts of {budget} do not fit in 24 hours. Shorten the budget, "
            "drop a start, or set overlap = true and give each schedule its own job."
        )
    for name, job in definitions.jobs.items():
        place = place_name(("jobs", name))
        if job.follows_plan and job.runtime and job.runtime > plan.budget:
            yield (
                f"{place}.runtime: {format_duration(job.runtime)} is over the budget of {budget}, "
                "so it cannot follow the plan. `bynine admit` shows what it would cost."
            )
        if job.trigger.plan and plan.overlap:
            yield (
                f"{place}.trigger: One job cannot follow a plan whose runs overlap. "
                'Give each schedule its own job, with { schedule = "NAME" }.'
            )
