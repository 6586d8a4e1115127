"""A PostgreSQL server that is restored from a copy gives its transactions' numbers out again."""

import subprocess

from tests.support.databases import Database
from tests.support.servers import running_postgres
from tests.sync.conftest import Copy


def test_a_row_with_the_same_xmin_and_another_value_arrives(workspace, define):
    def edit(note):
        source.run("DO 'BEGIN WHILE txid_current() < 5000 LOOP COMMIT; END LOOP; END'")
        return source.run(f"UPDATE t SET note = '{note}' WHERE id = 1 RETURNING xmin::text")

    def copy_files(of, to):
        server.stop()
        subprocess.run(f"rm -rf {to}; cp -a {of} {to}", shell=True, check=True, cwd=server.folder)
        server.start()

    with running_postgres() as server:
        source = Database("postgresql", server.new_database())
        copy = Copy("table", source, workspace, define, "")
        copy.fill(3)
        copy_files("data", "saved")
        version = edit("lost")
        copy.define().catch_up()
        copy_files("saved", "data")

        assert edit("written after the restore") == version
        assert copy.catch_up() == "1 changed"
        copy.assert_equal()
