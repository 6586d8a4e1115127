"""What MySQL's users have in their tables and URLs."""

import struct

import pytest
from pymysql.protocol import FieldDescriptorPacket
from sqlalchemy import make_url

from core.errors import BynineError, InputError
from core.sources import dialects, survey
from core.sources.survey.outline import outline
from tests.support.databases import Database, only

pytestmark = only("mysql")


def test_an_invisible_primary_key_is_read_and_suggested(database):
    database.run(
        "CREATE TABLE t (my_row_id int INVISIBLE AUTO_INCREMENT PRIMARY KEY, name text)",
        "INSERT INTO t VALUES ('a')",
    )
    assert database.read(key=["my_row_id"]).to_pylist() == [{"my_row_id": 1, "name": "a"}]
    assert outline(database.source()).key == ("my_row_id",)


def test_a_vector_arrives_as_its_bytes(database, monkeypatch):
    """MariaDB 10 has no such type, so its bytes are given MySQL 9's number for one."""
    floats, parse = struct.pack("<2f", 0.1, -2), FieldDescriptorPacket._parse_field_descriptor

    def as_vector(field, encoding):
        parse(field, encoding)
        field.type_code = 242 if field.org_name == "embedding" else field.type_code

    database.run(
        "CREATE TABLE t (embedding varbinary(8), id int)",
        f"INSERT INTO t VALUES (x'{floats.hex()}', 1)",
    )
    monkeypatch.setattr(FieldDescriptorPacket, "_parse_field_descriptor", as_vector)
    assert database.read().to_pylist() == [{"embedding": floats, "id": 1}]


def test_testing_a_connection_takes_a_password_that_is_not_ascii(database):
    url, user = make_url(database.url), f"u{database.address[-8:]}"
    database.fill(1)
    database.run(
        "DELETE FROM mysql.global_priv WHERE user = ''",
        "FLUSH PRIVILEGES",
        f"GRANT SELECT ON t TO {user} IDENTIFIED BY 'é東京'",
    )
    assert survey.table_names(url.set(username=user, password="é東京")) == ["t"]


def test_tls_is_asked_for_in_any_of_the_usual_ways(database):
    """This server has none, so insisting on it must fail."""
    database.fill(1)
    for option in ("ssl=true", "ssl=1", "sslmode=require", "useSSL=true", "ssl_mode=REQUIRED"):
        with pytest.raises(BynineError, match="SSL is required"):
            Database("mysql", f"{database.url}?{option}").read()
        with pytest.raises(BynineError, match="SSL is required"):
            survey.table_names(make_url(f"{database.url}?{option}"))
    for option in ("ssl=false", "ssl-mode=DISABLED", "ssl-mode=PREFERRED"):
        assert Database("mysql", f"{database.url}?{option}").ids() == [1]
    verified = dialects.with_pymysql_tls(make_url("mysql://?ssl-mode=VERIFY_CA&ssl_ca=a"))
    assert verified.query == {"ssl_ca": "a", "ssl_check_hostname": "false"}


def test_an_option_that_cannot_be_followed_is_named(database):
    for option, said in {
        "ssl=perhaps": "ssl may be one of",
        "ssl-mode=VERIFY_IDENTITY": "Add ssl_ca=FILE",
        "conect_timeout=5": "no option 'conect_timeout'",
    }.items():
        with pytest.raises(InputError, match=said):
            Database("mysql", f"{database.url}?{option}").read()
        with pytest.raises(InputError, match=said):
            survey.table_names(make_url(f"{database.url}?{option}"))
