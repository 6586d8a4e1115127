"""What SQL Server's users paste becomes what Microsoft's driver takes. Nothing is connected to."""

import pytest
from sqlalchemy import make_url

from core.errors import InputError
from core.model.sources import Connection
from core.sources.mssql import options

OURS = {"APP": "bynine", "PacketSize": "8000", "Encrypt": "yes"}
LOGIN = {"Server": "db", "Database": "shop", "UID": "me", "PWD": "secret"}


def keys(text):
    return options.of(make_url(Connection(url=text).url.reveal())).keys


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", {}),
        ("Encrypt=True", {}),
        ("encrypt=optional", {"Encrypt": "no"}),
        ("Encrypt=yes&TrustServerCertificate=true", {"TrustServerCertificate": "yes"}),
        ("trustServerCertificate=false", {"TrustServerCertificate": "no"}),
        ("HostNameInCertificate=db.example", {"HostnameInCertificate": "db.example"}),
        ("driver=ODBC+Driver+18+for+SQL+Server&MARS_Connection=yes", {}),
        ("charset=utf8&tds_version=7.4&encryption=require&login_timeout=5", {}),
        ("encryption=off", {"Encrypt": "no"}),
        ("encryption=strict", {"Encrypt": "strict"}),
        ("read_only=true&appname=x", {"ApplicationIntent": "ReadOnly", "APP": "x"}),
        ("port=1500&snapshot=no", {"Server": "db,1500"}),
    ],
)
def test_keys_in_a_url(query, expected):
    assert keys(f"mssql://me:secret@db/shop?{query}") == OURS | LOGIN | expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Server=tcp:db,1433;Initial Catalog=shop;Persist Security Info=False;User ID=me;"
            "Password=secret;MultipleActiveResultSets=False;Encrypt=True;"
            "TrustServerCertificate=False;Connection Timeout=30;",
            LOGIN | {"Server": "db,1433", "TrustServerCertificate": "no"},
        ),
        (
            r"Data Source=db\SQLEXPRESS; Initial Catalog = my shop; Integrated Security=SSPI",
            {"Server": r"db\SQLEXPRESS", "Database": "my shop", "Trusted_Connection": "yes"},
        ),
        (
            "Driver={ODBC Driver 18 for SQL Server};Server=db;Database=shop;Uid=me;Pwd={a;}}@/ b}",
            LOGIN | {"PWD": "a;}@/ b"},
        ),
        ("Server=db;Database=shop;User=me;Password='it''s'", LOGIN | {"PWD": "it's"}),
        (
            "Server=db;Authentication=Active Directory Default",
            {"Server": "db", "Authentication": "ActiveDirectoryDefault"},
        ),
        ("Server=lpc:db", {"Server": "lpc:db", "Trusted_Connection": "yes"}),
        (
            "mssql:///?odbc_connect=Server%3Ddb%3BDatabase%3Dshop%3BUID%3Dme%3BPWD%3Dsecret",
            LOGIN,
        ),
        ("mssql://db", {"Server": "db", "Trusted_Connection": "yes"}),
    ],
)
def test_whole_connection_strings(text, expected, monkeypatch):
    monkeypatch.setenv("SHOP", text)
    assert keys(text) == keys("env:SHOP") == OURS | expected


@pytest.mark.parametrize("user", ["User ID=me;", ""])
def test_a_connection_strings_password_is_never_shown(monkeypatch, user):
    text = f'Server=db;{user}Password="long; s3cret"'
    monkeypatch.setenv("SHOP", text)
    assert "s3cret" not in str(Connection(url=text).url)
    for given in (text, "env:SHOP"):
        assert Connection(url=given).url.scrub("Bad: long; s3cret.") == "Bad: ***."


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("mssql://db?Encript=yes", "no key 'encript'. Did you mean 'Encrypt'"),
        ("mssql://db?Encrypt=perhaps", "Encrypt is yes or no or strict"),
        ("mssql://db?Connect+Timeout=soon", "whole seconds"),
        ("mssql:///shop", "names no server"),
        ("mssql:///?odbc_connect=nonsense", "not a connection string"),
    ],
)
def test_a_mistake_is_named(text, said):
    with pytest.raises(InputError, match=said):
        keys(text)


@pytest.mark.parametrize("text", ["host=db dbname=shop", "Host=db;Database=shop", "Server"])
def test_other_text_is_not_taken_for_a_connection_string(text):
    with pytest.raises(ValueError, match="Give a URL"):
        Connection(url=text)
