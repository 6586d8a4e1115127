"""Finding the best plan, and whether a long job may follow it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple

import typer

from core.cli.common import AsJson, Year, print_json, print_table
from core.cli.coverage import totals_json
from core.cli.schedules import schedule_json
from core.errors import InputError
from core.freshness.forecast import MIN_STARTS
from core.freshness.forecast_words import percent
from core.model.definitions import Definitions
from core.model.plan import Plan
from core.model.validation import validated
from core.planning import admission
from core.planning.admission import Admission
from core.planning.coverage import year_coverage
from core.planning.gains import gains
from core.planning.optimiser.constraints import Constraints, QuietHours
from core.planning.optimiser.proposal import Proposal
from core.planning.optimiser.search import best_plan
from core.planning.runtimes import cautions
from core.planning.shortfalls import Shortfall
from core.services import definitions, forecast, planner
from core.services.access import Caller, local_admin
from core.timing.durations import about, format_duration, parse_duration

commands = typer.Typer(rich_markup_mode=None)


_MAX_ROWS = 25


class _Chances(NamedTuple):
    site: str
    current: float | None
    proposed: float


class _Report(NamedTuple):
    proposal: Proposal
    before: Definitions
    notes: Sequence[str]
    warnings: Sequence[str]
    chances: Sequence[_Chances]
    adopted: bool


@commands.command()
def plan(
    year: Year = None,
    starts: Annotated[
        int | None,
        typer.Option(metavar="N", help="How many daily starts. Default: the fewest that do best."),
    ] = None,
    zone: Annotated[
        list[str] | None,
        typer.Option(
            metavar="Z",
            help="A zone whose clock starts may follow. Default: UTC, the plan's and the sites'.",
        ),
    ] = None,
    budget: Annotated[
        str | None,
        typer.Option(
            metavar="D",
            help="The longest that a run may take, or `measured` for what past runs justify. "
            "Default: the plan's.",
        ),
    ] = None,
    margin: Annotated[
        str, typer.Option(metavar="D", help="Be ready this long before each deadline.")
    ] = "0m",
    overlap: Annotated[
        bool | None, typer.Option(help="Let runs overlap. Default: as the plan has it.")
    ] = None,
    quiet: Annotated[
        list[str] | None,
        typer.Option(metavar="HOURS", help='Hours with no run, as in "22:00-02:00 Europe/London".'),
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="SCHEDULE", help="Leave this start as it is.")
    ] = None,
    adopt: Annotated[
        bool, typer.Option("--adopt", help="Replace the present plan with this one.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Find the plan that serves the most days in full."""
    caller = local_admin()
    current = definitions.current(caller)
    measured = planner.measured_budget(caller)
    if is_measured := (budget or "").strip().lower() == "measured":
        if measured is None:
            raise InputError(
                f"There is no measured budget yet: no job on the plan has {MIN_STARTS} successful "
                "runs. Give a budget such as 4h, or import past runs with `bynine import-runs`."
            )
        budget = format_duration(measured.budget)
    asked = {k: v for k, v in {"budget": budget, "overlap": overlap}.items() if v is not None}
    constraints = Constraints(
        caller.workspace.now().year if year is None else year,
        starts,
        tuple(zone or ()),
        parse_duration(margin),
        tuple(map(QuietHours.parse, quiet or ())),
        tuple(keep or ()),
    )
    proposal = best_plan(
        replace(current, plan=validated(Plan, dict(current.plan) | asked)), constraints
    )
    warnings = list(cautions(proposal.draft, planner.slow_days(caller)))
    notes = []
    if measured and is_measured:
        notes = list(measured.reasons())
        before, after = (year_coverage(d, constraints.year) for d in (current, proposal.draft))
        if gained := gains(before, after):
            notes.append(f"On that budget, this plan can {gained}.")
    elif measured and measured.budget != proposal.draft.plan.budget:
        notes = [*measured.reasons(), "To plan for it, add --budget measured."]
    chances = _chances(caller, current, proposal.draft)
    if adopt:
        planner.adopt(caller, proposal.draft, current)
    report = _Report(proposal, current, notes, warnings, chances, adopt)
    if as_json:
        print_json(_proposal_json(report))
    else:
        _print_proposal(report)


@commands.command()
def admit(
    runtime: Annotated[str, typer.Option(metavar="D", help="How long the job takes, such as 6h.")],
    year: Year = None,
    as_json: AsJson = False,
) -> None:
    """May a job this long follow the plan? Exits with 1 if not."""
    caller = local_admin()
    current = definitions.current(caller)
    verdict = admission.admit(
        current, parse_duration(runtime), caller.workspace.now().year if year is None else year
    )
    _print_admission(verdict, as_json)
    raise typer.Exit(0 if verdict.admitted else 1)


def _chances(caller: Caller, current: Definitions, draft: Definitions) -> list[_Chances]:
    """Each site's chance under both plans, lowest first. Sites with no forecast are left out."""
    now = forecast.under_plan(caller, current) if current.schedules else {}
    found = [
        _Chances(site, now[site].chance if now else None, each.chance)
        for site, each in forecast.under_plan(caller, draft).items()
        if each.chance is not None
    ]
    return sorted(found, key=lambda each: each.proposed)


def _proposal_json(report: _Report) -> dict[str, object]:
    found, draft = report.proposal, report.proposal.draft
    fewer = found.fewer_starts
    return {
        "schedules": [schedule_json(name, each) for name, each in draft.schedules.items()],
        **totals_json(found.totals),
        "optimal": found.optimal,
        "zones_searched": found.zones,
        "zones_not_searched": found.unsearched,
        "budget": format_duration(draft.plan.budget),
        "overlap": draft.plan.overlap,
        "full_days_with_margin": found.full_with_margin,
        "left_out": [_shortfall(each, "partial_days") for each in found.left_out],
        "longest_budget": found.suggestion and format_duration(found.suggestion.budget),
        "fewer_starts": fewer and {"starts": fewer.starts, "budget": format_duration(fewer.budget)},
        "chances": [
            {"site": site, "current": now and round(now, 3), "proposed": round(proposed, 3)}
            for site, now, proposed in report.chances
        ],
        "notes": report.notes,
        "warnings": report.warnings,
        "adopted": report.adopted,
    }


def _print_proposal(report: _Report) -> None:
    found, before, notes, warnings, chances, adopted = report
    draft, year = found.draft, found.constraints.year
    best = "best plan" if found.optimal else "best plan found"
    typer.echo(f"The {best} for {year} serves {found.totals} in full.")
    if before.schedules:
        totals = year_coverage(before, year).totals
        typer.echo(f"The {'old plan served' if adopted else 'current plan serves'} {totals}.")
    typer.echo()
    print_table(
        ["Schedule", "Start", "Days"],
        ([name, each, each.week] for name, each in draft.schedules.items()),
    )
    typer.echo("\n" + "\n".join([*notes, *found.findings(), *warnings]))
    if found.left_out:
        typer.echo()
        print_table(
            ["Left out", "Days", "Most missing", "When"],
            ([s.site, s.days, about(s.worst), s.dates] for s in found.left_out[:_MAX_ROWS]),
        )
    if more := found.left_out[_MAX_ROWS:]:
        typer.echo(f"... and {len(more):,} more, which --json lists.")
    if chances:
        typer.echo("\nThe chance of being on time, from past runs:")
        print_table(
            ["Site", "Old plan" if adopted else "Current plan", "This plan"],
            (
                [site, None if now is None else percent(now), percent(proposed)]
                for site, now, proposed in chances[:_MAX_ROWS]
            ),
        )
    if rest := chances[_MAX_ROWS:]:
        typer.echo(f"... and {len(rest):,} more, which --json lists.")
    typer.echo("\nAdopted." if adopted else "\nNothing was changed. Add --adopt to use this plan.")


def _print_admission(verdict: Admission, as_json: bool) -> None:
    if not as_json:
        typer.echo(verdict.letter(), nl=False)
        return
    once = verdict.once_a_day.draft.schedules.values() if verdict.once_a_day else ()
    print_json(
        {
            "admitted": verdict.admitted,
            "sites": [_shortfall(each, "days_lost") for each in verdict.lost],
            "verdict": verdict.headline,
            "reasons": list(verdict.reasons()),
            "best_start": next(({"at": f"{s.at:%H:%M}", "zone": s.zone} for s in once), None),
        }
    )


def _shortfall(found: Shortfall, count_key: str) -> dict[str, object]:
    spans = [{"from": each.first, "to": each.last} for each in found.stretches]
    return {"site": found.site, count_key: found.days, "dates": spans}
