"""Setting up a delivery and following it, in a real browser."""

import getpass

import pytest
from playwright.sync_api import expect

from core.timing.clock import system_clock
from tests.support.browser import settled
from tests.support.destinations import sftp  # noqa: F401
from tests.support.packages import replayed
from tests.support.processes import wait_for
from tests.support.steps import run_now
from tests.support.tenants import helpdesk  # noqa: F401


def choose_destination(dialog, kind):
    dialog.get_by_role("combobox", name="Destination").click()
    dialog.page.get_by_role("option", name=kind).click()


@pytest.mark.usefixtures("helpdesk")
def test_a_delivery_is_set_up_and_a_waiting_package_is_resent(visit, workspace, tmp_path, sftp):  # noqa: F811
    page = visit("extracts?view=Deliveries")
    page.get_by_role("button", name="Set up a delivery").click()
    dialog = page.get_by_role("dialog")
    choose_destination(dialog, "A folder")
    dialog.get_by_label("Folder", exact=True).fill(str(tmp_path / "out"))
    dialog.get_by_role("button", name="Set up").click()
    expect(dialog.get_by_text("Choose a dataset")).to_be_visible()
    dialog.get_by_role("combobox", name="Datasets").click()
    page.get_by_role("option", name="tickets").click()
    dialog.get_by_label("Name", exact=True).click()
    page.keyboard.press("Enter")
    expect(page.get_by_text("No package is waiting")).to_be_visible()

    (tmp_path / "out").mkdir()
    (tmp_path / "out/7").touch()
    workspace.now = system_clock
    run_now(workspace, "delivery")
    page = visit("extracts?view=Deliveries")
    expect(page.get_by_text("1 package is waiting")).to_be_visible()
    expect(page.get_by_text("Waiting since")).to_be_visible()

    (tmp_path / "out/7").unlink()
    page.get_by_role("button", name="Resend").click()
    dialog.get_by_role("button", name="Resend").click()
    wait_for(lambda: list(tmp_path.glob("out/7/[!.]*")), "the engine to send it")
    assert len(replayed(tmp_path / "out/7")["tickets"]) == 3
    page.get_by_role("button", name="Refresh").click()
    expect(page.get_by_text("No package is waiting")).to_be_visible()

    page.get_by_role("button", name="Change this slice").click()
    choose_destination(dialog, "An SFTP server")
    typed = {"Host": "127.0.0.1", "Port": "ssh", "User": getpass.getuser(), "Folder": "in"}
    for label, value in typed.items():
        dialog.get_by_label(label, exact=True).fill(value)
    dialog.locator("input[type=file]").set_input_files(sftp.key_file)
    expect(dialog.get_by_text("client", exact=True)).to_be_visible()
    test = dialog.get_by_role("button", name="Test", exact=True)
    settled(page)
    test.click()
    port = dialog.get_by_test_id("stColumn").filter(has=page.get_by_label("Port", exact=True))
    expect(port.get_by_role("alert")).to_contain_text("a number from 1 to 65535")
    dialog.get_by_label("Port", exact=True).fill(str(sftp.port))
    test.click()
    expect(dialog.get_by_text("enter it as the destination's Host key")).to_be_visible()
    dialog.get_by_label("Host key fingerprint").fill(sftp.host_key.get_fingerprint())
    test.click()
    expect(dialog.get_by_text("It works")).to_be_visible()
    assert not list((sftp.folder / "in").iterdir())
    dialog.get_by_role("button", name="Save").click()
    expect(dialog).to_have_count(0)
    assert "PRIVATE" not in settled(page).content()

    page.get_by_role("button", name="Run now").first.click()
    expect(page.get_by_text("of delivery is queued")).to_be_visible()
    wait_for(lambda: list(sftp.folder.glob("in/[!.]*")), "the package to reach the server")
    assert len(replayed(sftp.folder / "in")["tickets"]) == 3

    page.get_by_role("button", name="Edit the delivery").click()
    dialog.get_by_role("combobox", name="Datasets").click()
    page.get_by_role("option", name="plans").click()
    dialog.get_by_text("for every slice").click()
    dialog.get_by_role("button", name="Save").click()
    expect(dialog).to_have_count(0)
    step = workspace.definitions().steps["delivery"]
    assert (step.extract, str(step.to)) == (("tickets", "plans"), str(tmp_path / "out"))

    page.get_by_role("button", name="Remove the delivery").click()
    dialog.get_by_role("button", name="Yes, remove").click()
    expect(page.get_by_text("No delivery is set up")).to_be_visible()
    assert not workspace.definitions().jobs
