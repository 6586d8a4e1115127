"""The manual's reference tables, from the code. `python -m tests.support.reference` writes them."""

import re

from core.model.checks import Checks
from core.model.definitions import SECTIONS, SINGLE
from core.model.json_schema import key_meanings
from core.model.mirror import MirrorOptions
from core.model.sources import Parent
from core.model.steps import KINDS, Dbt, Step, Wait
from core.web import openapi, routes
from tests.support.docs import root, subcommands
from tests.support.processes import ROOT

_GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.S)
# Inline tables whose keys are listed with their owner's.
_INLINE = {"mirror": MirrorOptions, "parent": Parent, "wait": Wait, "dbt": Dbt}
# The Extracts page fills these in.
_PAGE_ONLY = {"repeat", "fills"}


def table(headers, rows):
    lines = [headers, ["---"] * len(headers), *rows]
    cells = ([cell.replace("|", "\\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def commands():
    return table(["Command", "Does"], _command_rows(root(), ()))


def _command_rows(group, path):
    for name, command in subcommands(group).items():
        if subcommands(command):
            yield from _command_rows(command, (*path, name))
            continue
        usage = [_usage(each) for each in command.params if "--json" not in each.opts]
        summary = " ".join(command.help.split("\n\n")[0].split())
        yield [f"`{' '.join([*path, name, *usage])}`", summary]


def _usage(param):
    if param.param_type_name == "argument":
        name = (param.metavar or param.name.upper() + "..." * (param.nargs < 0)).strip("[]")
        return name if param.required else f"[{name}]"
    value = "" if param.is_flag else f" {param.metavar or param.name.upper()}"
    written = param.opts[0] + value
    return (written if param.required else f"[{written}]") + "..." * param.multiple


def api_routes():
    document = openapi.document(routes.API)
    return table(
        ["Route", "Does"],
        (
            [f"`{method.upper()} {path}`", _route_summary(operation, document)]
            for path, operations in document["paths"].items()
            for method, operation in operations.items()
        ),
    )


def _route_summary(operation, document):
    names = [each["name"] for each in operation["parameters"] if each["in"] == "query"]
    if body := operation.get("requestBody"):
        model = body["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
        names += document["components"]["schemas"][model]["properties"]
    takes = ", ".join(f"`{name}`" for name in names if name not in _PAGE_ONLY)
    status = next(iter(operation["responses"]))
    parts = [
        operation["summary"],
        takes and f"Takes {takes}.",
        status != "200" and f"Gives {status}.",
    ]
    return " ".join(filter(None, parts))


def keys():
    parts = []
    for section, model in SECTIONS.items():
        name = "" if section in SINGLE else ".ID" if section == "slices" else ".NAME"
        parts.append(f"## {section}\n\n`[{section}{name}]`\n\n{_key_table(model)}")
        if model is Step:
            parts += (f"### {kind.kind} steps\n\n{_key_table(kind)}" for kind in KINDS)
            parts.append(f"### checks\n\n{_key_table(Checks)}")
    return "\n".join(parts)


def _key_table(model):
    return table(["Key", "Default", "Meaning"], _key_rows(model, ""))


def _key_rows(model, prefix):
    for key, meaning in key_meanings(model).items():
        yield [f"`{prefix}{key}`", _default(model, key), meaning]
        if key in _INLINE:
            yield from _key_rows(_INLINE[key], f"{key}.")


def _default(model, key):
    field = model.model_fields[key]
    if field.is_required():
        return "Required"
    if not field.get_default(call_default_factory=True):
        return ""
    value = model.model_construct().model_dump(mode="json", include={key})[key]
    return "" if isinstance(value, dict) else f"`{value}`"


def current(text):
    """A page, with what the code now gives between its markers."""
    tables = {"commands": commands, "routes": api_routes, "keys": keys}
    return _GENERATED.sub(lambda found: f"{found[1]}\n{tables[found[2]]()}\n{found[3]}", text)


if __name__ == "__main__":
    for page in (ROOT / "docs").glob("*.md"):
        if (text := page.read_text("utf-8")) != (wanted := current(text)):
            page.write_text(wanted, "utf-8", newline="\n")
