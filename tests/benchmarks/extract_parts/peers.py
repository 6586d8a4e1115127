"""dlt and ingestr, each in an environment of its own, with telemetry off and no way out."""

import os
import shutil
import subprocess
import sys
import venv
from dataclasses import dataclass
from pathlib import Path

PACKAGES = {
    "dlt": [
        "dlt[parquet,filesystem,duckdb,postgres]==1.31.0",
        "adbc-driver-postgresql",
        "connectorx",
        "numpy",
        "pymysql",
        "sqlalchemy",
    ],
    "ingestr": ["ingestr==1.1.22"],  # later releases carry no binary
}
QUIET = {
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "INGESTR_DISABLE_TELEMETRY": "true",
    "DISABLE_TELEMETRY": "true",
}
_ISOLATED = "BYNINE_BENCHMARK_ISOLATED"


@dataclass
class Peers:
    folder: Path

    def install(self):
        for name, packages in PACKAGES.items():
            if not (self.folder / name / "bin" / name).exists():
                print(f"Installing {name} in {self.folder / name}", file=sys.stderr)
                venv.create(self.folder / name, with_pip=True, clear=True)
                pip = [self.folder / name / "bin/python", "-m", "pip", "install", "-q"]
                subprocess.run([*pip, *packages], check=True)

    def dlt(self, source, destination, disposition, **tables):
        script = Path(__file__).with_name("dlt_job.py")
        wanted = [f"{name}={condition}" for name, condition in tables.items()]
        return [
            self.folder / "dlt/bin/python",
            "-P",
            script,
            source,
            destination,
            disposition,
            *wanted,
        ]

    def ingestr(self, source, destination, table="tickets", *options):
        source += "?sslmode=disable" * source.startswith("postgresql")
        return [
            self.folder / "ingestr/bin/ingestr",
            *("ingest", "--yes", "--progress=log", "--no-load-timestamp"),
            *(f"--source-uri={source}", f"--source-table={table}"),
            *(f"--dest-uri={destination}", "--dest-table=landed.tickets"),
            *options,
        ]


def isolate() -> bool:
    """Start again, servers and all, in a network namespace that has only loopback."""
    if os.environ.get(_ISOLATED):
        return True
    if not shutil.which("unshare"):
        return False
    as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    inside = ["unshare", "--net", *as_user, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if subprocess.run([*inside, "true"], capture_output=True).returncode:
        return False
    return os.execvpe(
        "unshare", [*inside, sys.executable, *sys.orig_argv[1:]], os.environ | {_ISOLATED: "1"}
    )
