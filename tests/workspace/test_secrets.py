import pytest

from core.errors import BynineError, InputError
from core.model.secrets import DatabaseUrl
from core.services import audit, definitions
from core.store.workspace import Workspace

URL = "postgresql://reader:s3cret%40word@db.example/helpdesk"
FILE = f'[connections.helpdesk]\nurl = "{URL}"'


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        (URL, "postgresql://reader:***@db.example/helpdesk"),
        ("mysql://u:a@b/c@db/x", "mysql://u:***@db/x"),
        (
            "postgresql://db/x?password=a&sslmode=require",
            "postgresql://db/x?password=***&sslmode=require",
        ),
        ("mssql+pyodbc:///?odbc_connect=PWD%3Dabc", "mssql+pyodbc:///?odbc_connect=***"),
        ("sqlite:///C:/users/a@b/x.db", "sqlite:///C:/users/a@b/x.db"),
        ("env:HELPDESK_URL", "env:HELPDESK_URL"),
    ],
)
def test_a_url_shows_without_its_password(url, shown):
    assert str(DatabaseUrl(url)) == shown


def test_a_password_is_stored_encrypted_and_never_shown(define, admin, workspace):
    defined = define(FILE)
    assert defined.connections["helpdesk"].url.reveal() == URL
    stored = b"".join(path.read_bytes() for path in workspace.home.glob("bynine.sqlite*"))
    assert b"db.example" in stored and b"s3cret" not in stored
    shown = [definitions.export(admin), repr(defined), *audit.export(admin, audit.AuditFilter())]
    assert "s3cret" not in "".join(shown)


def test_applying_an_export_keeps_the_password(define, admin):
    define(FILE)
    assert define(definitions.export(admin)).connections["helpdesk"].url.reveal() == URL


def test_a_masked_password_is_not_carried_to_another_host(define, admin):
    define(FILE)
    with pytest.raises(InputError, match="Put the secret in place of"):
        define(definitions.export(admin).replace("db.example", "elsewhere.example"))


def test_messages_are_scrubbed_of_passwords_from_the_environment(define, monkeypatch):
    monkeypatch.setenv("HELPDESK_URL", URL)
    defined = define('[connections.helpdesk]\nurl = "env:HELPDESK_URL"')
    assert defined.scrub(f"{URL} or s3cret@word") == f"{DatabaseUrl(URL)} or ***"


@pytest.mark.parametrize(
    "url", ["reader:s3cret@db", "postgresql://me:p@s3cret@db/x", "postgresql://me:p@s3cret/q@db/x"]
)
def test_a_bad_url_is_not_repeated_in_its_error(define, url):
    with pytest.raises(InputError) as raised:
        define(f'[connections.a]\nurl = "{url}"')
    assert "s3cret" not in str(raised.value)


def test_a_lost_key_is_named(define, workspace):
    define(FILE)
    (workspace.home / "secret.key").unlink()
    with pytest.raises(BynineError, match=r"secret\.key"):
        Workspace(workspace.home).definitions()
