"""An extract step: a catch-up or the last N days, into its table or its series of packages."""

from core.model.requests import ExtractKind, ExtractRequest
from core.model.steps import ExtractStep
from core.steps.context import Outcome, StepContext
from core.steps.extract import new_tables
from core.store import ledger


def run(context: StepContext, step: ExtractStep) -> Outcome:
    outcome = _extract(context, step)
    new_tables.report(context, step.extract)
    return outcome


def _extract(context: StepContext, step: ExtractStep) -> Outcome:
    kind = ExtractKind.LAST_DAYS if step.last_days else ExtractKind.CATCH_UP
    request = ExtractRequest(datasets=step.extract, kind=kind, days=step.last_days)
    if step.format:
        from core.steps.extract import delivery, to_packages

        delivery.claim_destinations(context)
        request = request.model_copy(update={"format": step.format})
        series = ledger.step_destination(context.name)
        return to_packages.run(context, request, series, repeated=True)
    from core.steps.extract.to_warehouse import Load

    request = request.model_copy(update={"load": True})
    return Load(context, step.extract[0], context.name, request).run(repeated=True)
