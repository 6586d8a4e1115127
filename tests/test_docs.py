"""The docs' examples run, their links lead somewhere, and their reference tables are current."""

import json
import re
import shlex
import tomllib

import httpx2
import psycopg
import pytest

from core.errors import InputError
from core.model.definitions import SINGLE
from core.model.jobs import Trigger
from core.model.json_schema import key_meanings
from core.model.roles import Grants, Role
from core.services import accounts
from tests.support import reference
from tests.support.company import two_tenants
from tests.support.docs import examples, mistakes, models, workspace_files
from tests.support.processes import ROOT

PAGES = ["README.md", *(f"docs/{page.name}" for page in sorted((ROOT / "docs").glob("*.md")))]
TEXTS = {page: (ROOT / page).read_text(encoding="utf-8") for page in PAGES}
# What the tutorial's mirror defines, and other examples build on.
MIRRORED = """
connections.helpdesk.url = "env:HELPDESK_URL"
datasets.tickets = { connection = "helpdesk", table = "tickets", key = ["id"] }
steps.tickets = { layer = "ods", extract = "tickets" }
"""


def shell_lines(page, program):
    lines = "".join(examples(page, "sh")).replace("\\\n", " ").splitlines()
    return [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith(f"{program} ")
    ]


@pytest.mark.parametrize(
    "text", [text for page in PAGES for text in workspace_files(TEXTS[page])], ids=len
)
def test_each_workspace_file_applies(define, text):
    define(MIRRORED)
    defined = define(text)
    for section, entries in tomllib.loads(text).items():
        held = getattr(defined, section)
        if section in SINGLE:
            assert held == held.model_validate(entries)
        else:
            assert entries.keys() <= held.keys()


def test_getting_started_from_top_to_bottom(bynine, postgres_url, tmp_path, monkeypatch):
    page = "docs/getting-started.md"
    with psycopg.connect(postgres_url) as source:
        source.execute(
            "CREATE TABLE tickets AS SELECT n AS id, timestamptz '2025-02-20Z' + n * interval '1d' "
            "AS modified_at FROM generate_series(1, 49) n; ALTER TABLE tickets ADD PRIMARY KEY (id)"
        )
        source.execute("INSERT INTO tickets VALUES (50, now())")
    monkeypatch.setenv("HELPDESK_URL", postgres_url)
    (tmp_path / "offices.csv").write_text(examples(page, "csv")[0], encoding="utf-8")
    (tmp_path / "marts.toml").write_text(examples(page, "toml")[0], encoding="utf-8")
    *commands, last = shell_lines(page, "bynine")
    assert last == ["up"]
    said = {command[0]: bynine(*command) for command in commands}
    assert "50" in said["mirror"] and "50" in said["extract"]
    assert bynine("sql", "select * from ticket_count", "--json") == [{"value": 50}]
    assert {each["status"] for each in bynine("freshness", "--json")} <= {"ready", "day_off"}


def test_the_api_examples_work(admin, define, tmp_path, serve):
    two_tenants(admin, define, tmp_path)
    accounts.add(admin, "robot", Grants(role=Role.ADMIN), None)
    headers = {"Authorization": f"Bearer {accounts.add_token(admin, 'robot', days=3650)}"}
    address, answers = serve("up", "--no-worker"), []
    for _, _, url, *body in shell_lines("docs/api.md", "curl"):
        method, sent = ("POST", json.loads(body[1])) if body else ("GET", None)
        url = url.replace("$BYNINE", address)
        answers.append(httpx2.request(method, url, json=sent, headers=headers, timeout=60))
    assert [answer.status_code for answer in answers] == [200, 202, 202]


@pytest.mark.parametrize("page", PAGES)
def test_commands_options_and_settings_exist(page):
    assert mistakes(TEXTS[page]) == []


@pytest.mark.parametrize(
    ("text", "mistake"),
    [
        ("```sh\nbynine extrakt tickets\n```", "no command extrakt"),
        ("```\nbynine sites import a.csv --dry\n```", "no option --dry"),
        ("```console\n$ bynine sites lists\nbynine says\n```", "no command lists"),
        ("```sh\nmake && .venv/bin/bynine rerun\n```", "it needs run"),
        ("```sh\nbynine plan \\\n  --year\n```", "--year needs a value"),
        ("```ini\nExecStart=/opt/bynine/bin/bynine up --headless\n```", "no option --headless"),
        ('```powershell\nNew-Task C:\\b\\Scripts\\bynine.exe "upp --home C:\\d"\n```', "upp"),
        ("Run `bynine doctor\nnow`.", "now is one argument too many"),
        ("Run `bynine plan --year soon`.", "valid integer"),
        ("| Command | Does |\n| --- | --- |\n| `pause JOB`, `halt JOB` | `x` |\n", "halt"),
        ("So `apply --force` does.", "no option --force"),
        ("Give `--dry-runs`.", "no command takes that"),
        ("Set `externl = true`.", "no section takes that"),
        ('Set `lookback = "soon"`.', "no section takes that"),
        ('Use `{ every = "2m", pause = "1m" }`.', "no section takes that"),
        ("Set `trigger = plan`.", "Invalid value"),
    ],
)
def test_a_wrong_example_is_found(text, mistake):
    (found,) = mistakes(text)
    assert mistake in found


def test_a_wrong_workspace_file_is_found_in_any_block(define):
    (text,) = workspace_files('```\n[plan]\nbudjet = "5h"\n```')
    with pytest.raises(InputError, match="budjet"):
        define(text)


def anchors(text):
    headings = re.findall(r"^#+ (.*)", text, re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    here = ROOT / page
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", here.read_text("utf-8")):
        target = here.parent / path if path else here
        assert target.exists(), path
        assert not anchor or anchor in anchors(target.read_text("utf-8")), (path, anchor)


def test_the_readme_leads_to_every_page():
    assert [page for page in PAGES[1:] if f"({page})" not in TEXTS["README.md"]] == []


@pytest.mark.parametrize("page", ["docs/api.md", "docs/commands.md", "docs/keys.md"])
def test_generated_tables_are_current(page):
    assert "<!-- generated: " in TEXTS[page]
    assert TEXTS[page] == reference.current(TEXTS[page]), "Run python -m tests.support.reference"


def test_every_key_has_a_meaning():
    """Give a new key a docstring. Triggers are explained in jobs.md."""
    keys = [
        (model, key) for model in models() if model is not Trigger for key in model.model_fields
    ]
    meant = {model: {*key_meanings(model), *key_meanings(model.__base__)} for model in models()}
    assert [(model.__name__, key) for model, key in keys if key not in meant[model]] == []
    assert [key for _, key in keys if not re.search(rf"[`.]{key}`", TEXTS["docs/keys.md"])] == []
