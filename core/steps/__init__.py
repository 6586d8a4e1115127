"""The work of each kind of step or request: a module with `run(context, definition)`."""

from dataclasses import replace
from importlib import import_module

from core.model.requests import ExtractRequest, Request, VerifyRequest
from core.model.steps import (
    CommandStep,
    DbtStep,
    ExtractStep,
    FilesStep,
    PublishStep,
    SelectStep,
    SqlStep,
    Step,
)
from core.steps import connect, source_tables
from core.steps.context import Outcome, StepContext
from core.warehouse.base import with_enough_memory

# Modules are given by name and imported on use, because some take a second to import.
MODULES: dict[type[Step | Request], str] = {
    ExtractStep: "core.steps.extract.step",
    FilesStep: "core.steps.files.step",
    SelectStep: "core.steps.select",
    SqlStep: "core.steps.sql",
    CommandStep: "core.steps.command",
    DbtStep: "core.steps.dbt.step",
    PublishStep: "core.steps.publish",
    ExtractRequest: "core.steps.extract.request",
    VerifyRequest: "core.steps.extract.verify",
}


def run(context: StepContext, definition: Step | Request) -> Outcome:
    module = import_module(MODULES[type(definition)])
    if isinstance(definition, ExtractRequest) and definition.take_over:
        context = replace(context, take_over=True)
    workspace, defined = context.workspace, context.definitions
    tables = source_tables.written_by(defined, context.name, definition)
    source_tables.check(workspace, defined, tables, connect.lease(context))
    outcome: Outcome = with_enough_memory(lambda: module.run(context, definition), context.log)
    return outcome
