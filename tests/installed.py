"""Checks bynine as users install it: from a wheel and from a git URL, outside the checkout.

Run with `python -m tests.installed`. It needs a package index, so it is not part of the suite.
"""

import os
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

from playwright.sync_api import expect

from tests.support.browser import chromium, guarded_page, settled
from tests.support.processes import ROOT, free_port, started, wait_until_serving

SIDEBAR_COLOUR = "rgb(242, 245, 249)"


def run(*command):
    subprocess.run(list(map(str, command)), check=True)


def check_demo(bynine, folder, browser):
    port, log = free_port(), folder / "demo.log"
    arguments = ("demo", "--port", port, "--no-browser", "--home", folder / "home")
    with (
        started(*arguments, log=log, command=[bynine], cwd=folder, PYTHONPATH="") as process,
        guarded_page(browser) as page,
    ):
        page.goto(wait_until_serving(process, port, log) + "/coverage")
        expect(settled(page).locator(".choroplethlocation").nth(300)).to_be_attached()
        expect(page.get_by_test_id("stSidebar")).to_have_css("background-color", SIDEBAR_COLOUR)


def main():
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        folder = Path(scratch)
        run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT)
        (wheel,) = folder.glob("*.whl")
        names = zipfile.ZipFile(wheel).namelist()
        assert all(name.startswith("bynine") and "secrets.toml" not in name for name in names)
        assert not [name for name in names if name.endswith(("/build.py", "/build_cities.py"))]

        venv.create(folder / "env")
        programs = folder / "env" / ("Scripts" if os.name == "nt" else "bin")
        pip = (sys.executable, "-m", "pip", "-q", "--python", folder / "env")
        # With no extra, so that the demo is known to need none.
        run(*pip, "install", "--no-compile", wheel)
        check_demo(programs / "bynine", folder, browser)
        run(programs / "python", "-I", "-c", "from bynine.client import Client")
        print("The wheel runs the demo, with its theme and map, and has the client.")

        run(*pip, "uninstall", "-y", "bynine")
        url = ROOT.as_uri().replace("///", "//localhost/", 1)  # older pips want a host
        run(*pip, "install", "--no-compile", f"bynine[all] @ git+{url}")
        run(
            programs / "python", "-c", "import msaccessdb, mssql_python, oracledb, pymssql, pymysql"
        )
        check_demo(programs / "bynine", folder, browser)
        print("So does an install from a git URL, with every extra.")


if __name__ == "__main__":
    main()
