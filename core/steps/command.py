"""A step that runs any program, telling it which window to work on."""

from pathlib import Path

from core.model.steps import CommandStep
from core.steps import connect, program, window
from core.steps.context import Outcome, StepContext


def run(context: StepContext, step: CommandStep) -> Outcome:
    given = window.of_step(context, step.since)
    arguments = [given.fill(each) for each in step.command]
    variables = given.variables | {
        "BYNINE_HOME": str(context.workspace.home),
        "BYNINE_RUN": str(context.run_id),
        "BYNINE_STEP": context.name,
    }
    with connect.released(context):
        program.run(context, arguments, Path(step.folder or context.workspace.home), variables)
    return Outcome(window_start=given.start, window_end=given.end)
