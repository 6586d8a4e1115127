"""dlt at its fastest: connectorx streaming Arrow into Parquet. Runs in dlt's own environment.

Arguments: source URL, destination, write disposition, then NAME=CONDITION for each table to make.
"""

import os
import sys

import dlt
import sqlalchemy
from dlt.sources.sql_database import sql_table

url, destination, disposition, *tables = sys.argv[1:]


def resource(name, condition):
    return (
        sql_table(
            url.replace("mysql:", "mysql+pymysql:").replace("postgresql:", "postgresql+psycopg2:"),
            table="tickets",
            backend="connectorx",
            backend_kwargs={"return_type": "arrow_stream", "conn": url},
            chunk_size=100_000,
            query_adapter_callback=lambda query, _: query.where(sqlalchemy.text(condition)),
        )
        .with_name(name)
        .apply_hints(table_name=name, write_disposition=disposition, primary_key="id")
    )


if destination.startswith("postgresql:"):
    target = dlt.destinations.postgres(destination.replace("@", ":unused@"))
elif destination.endswith(".duckdb"):
    target = dlt.destinations.duckdb(destination)
else:
    target = dlt.destinations.filesystem(destination)
pipeline = dlt.pipeline(
    "bench", os.environ["DLT_DATA_DIR"], destination=target, dataset_name="landed"
)
pipeline.run([resource(*each.split("=", 1)) for each in tables], loader_file_format="parquet")
