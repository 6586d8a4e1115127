"""Packages reach each tenant's folder, SFTP server or bucket: whole, in order and apart."""

import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from core.errors import InputError
from core.maintenance import package_retention
from core.packages.transfer import Transfers, clouds, progress, senders
from core.packages.transfer.bucket import Bucket
from core.packages.transfer.sftp import Sftp
from core.services import definitions, deliveries, packages, problems
from core.steps.extract import delivery
from core.store.runs import Status
from tests.support.packages import manifest_of, replayed
from tests.support.processes import wait_for
from tests.support.steps import run_now

pytestmark = pytest.mark.usefixtures("helpdesk")
SERIES = "step delivery"


@pytest.fixture
def deliver(workspace, define):
    """Defines the step, with a `to` of their own for some slices. Returns what runs it."""

    def set_up(to, **own):
        step = f'layer = "ods", extract = ["tickets", "plans"], format = "parquet", to = "{to}"'
        slices = "".join(f'slices.{name[1:]}.to = "{url}"\n' for name, url in own.items())
        define(f'steps.delivery = {{ {step} }}\njobs.deliver.targets = ["delivery"]\n{slices}')
        return run

    def run():
        done = run_now(workspace, "deliver")
        assert done.status is Status.SUCCEEDED, done.error

    return set_up


@pytest.fixture
def retry(workspace, clock):
    """What a running engine does when the pause is over."""

    def send():
        clock.advance(minutes=10)
        for thread in delivery.send_due(workspace):
            thread.join()

    return send


def ids(folder):
    return [row["id"] for row in replayed(folder)["tickets"]]


def sequences(folder):
    return sorted(manifest_of(each)["sequence"] for each in folder.glob("[!.]*"))


def receipt(admin, slice_id):
    return next(each for each in deliveries.receipts(admin) if each.slice == slice_id)


@pytest.mark.parametrize("to", ["out", "out/{slice}"])
def test_a_shared_folder_keeps_slices_apart(deliver, tmp_path, to):
    deliver(to)()
    assert (ids(tmp_path / "out/7"), ids(tmp_path / "out/8")) == ([1, 2, 3], [4])


def test_sftp_and_s3_each_get_their_tenant_s_series(deliver, helpdesk, admin, sftp, s3, tmp_path):
    run = deliver(s3.url("out/{slice}"), s7=sftp.url())
    run()
    helpdesk("update tickets set tenant = 8 where id = 1")
    run()

    assert ids(sftp.folder / "out") == [2, 3]
    assert ids(s3.download(tmp_path / "bucket")) == [1, 4]
    assert receipt(admin, "8").last_sent.sent_to == "s3://bucket/out/8"
    assert s3.SECRET not in definitions.export(admin)


@pytest.mark.parametrize("trust", ["", "host_key=SHA256:another"])
def test_nothing_is_sent_to_a_host_whose_key_is_not_trusted(deliver, admin, sftp, trust):
    deliver(sftp.url(trust=trust))()
    assert list(sftp.folder.iterdir()) == []
    assert f"{sftp.host_key.get_fingerprint()}, is not trusted" in receipt(admin, "7").error


def test_the_user_s_known_hosts_are_trusted(deliver, sftp):
    (ssh := sftp.folder.parent / ".ssh").mkdir()
    key = sftp.host_key.export_public_key().decode()
    (ssh / "known_hosts").write_text(f"[127.0.0.1]:{sftp.port} {key}")
    deliver(sftp.url(trust=""))()
    assert ids(sftp.folder / "out/8") == [4]


def test_a_dead_server_keeps_only_its_own_packages_waiting(
    deliver, admin, workspace, clock, define, sftp, retry, tmp_path, monkeypatch
):
    define('settings.keep_packages = "1d"')
    run = deliver("out", s7=sftp.url())
    sftp.kill()
    for _ in range(3):
        run()
    assert sequences(tmp_path / "out/8") == [1, 2, 3]
    assert (receipt(admin, "7").waiting, receipt(admin, "8").waiting) == (3, 0)

    clock.advance(days=2)
    package_retention.prune(workspace)
    sftp.start()
    order, put = [], Transfers.put_folder
    monkeypatch.setattr(Transfers, "put_folder", lambda *a: put(*a) or order.append(a[1]))
    retry()
    assert [manifest_of(each)["sequence"] for each in order] == [1, 2, 3]
    assert ids(sftp.folder / "out") == [1, 2, 3] and receipt(admin, "7").waiting == 0


def test_a_server_that_never_answers_does_not_hold_up_another_slice(
    deliver, admin, sftp, tmp_path, monkeypatch
):
    def hang_up_once_the_other_has_arrived():
        with silent.accept()[0]:
            wait_for(lambda: sequences(tmp_path / "out/8") == [1])

    monkeypatch.setattr(progress, "CONNECT_SECONDS", 200)
    sftp.kill()
    with socket.create_server(("127.0.0.1", sftp.port)) as silent, ThreadPoolExecutor() as pool:
        listening = pool.submit(hang_up_once_the_other_has_arrived)
        deliver("out", s7=sftp.url())()
        listening.result()
    assert receipt(admin, "7").waiting == 1


def interrupt_uploads(monkeypatch, interrupt):
    """Calls `interrupt` once, when part of a package's second file has been written."""
    blocks, calls = progress.Progress.blocks, []

    def in_small_blocks(self, file, size):
        calls.append(file)
        for number, block in enumerate(blocks(self, file, 100)):
            if (len(calls), number) == (2, 1):
                interrupt()
            yield block

    monkeypatch.setattr(progress.Progress, "blocks", in_small_blocks)


def test_a_frozen_upload_times_out_and_holds_up_no_tenant_of_the_same_server(
    deliver, admin, sftp, retry, monkeypatch
):
    blocks, frozen, out = progress.Progress.blocks, [], sftp.folder / "out"

    def freezing_the_first(self, file, size):
        if not frozen and sftp.freeze_writer_of(out / "7"):
            frozen.append(file)
            wait_for(lambda: sequences(out / "8") == [1] or self.made())
            monkeypatch.setattr(progress, "SILENCE_SECONDS", 0.5)
        return blocks(self, file, size)

    monkeypatch.setattr(senders, "_FAST_PER_SERVER", 1)
    monkeypatch.setattr(senders, "SLOW_SECONDS", 0.2)
    monkeypatch.setattr(progress.Progress, "blocks", freezing_the_first)
    deliver(sftp.url())()
    assert "timed out" in receipt(admin, "7").error and sequences(out / "7") == []

    monkeypatch.setattr(progress, "SILENCE_SECONDS", 60)
    retry()
    assert len(list((out / "7").iterdir())) == 1 and ids(out / "7") == [1, 2, 3]


def test_with_an_engine_a_run_does_not_wait_long_for_a_slow_tenant(
    deliver, workspace, tmp_path, monkeypatch
):
    put, may_go_on = Transfers.put_folder, threading.Event()
    monkeypatch.setattr(Transfers, "put_folder", lambda *a: may_go_on.wait() and put(*a))
    monkeypatch.setattr(delivery, "WAIT_SECONDS_WITH_AN_ENGINE", 0)
    monkeypatch.setattr(delivery, "workers", SimpleNamespace(live_engines=lambda *_: ["one"]))
    deliver("out")
    done = run_now(workspace, "deliver")
    may_go_on.set()
    assert any("still being sent to slice 7 and 8" in each for each in done.warnings)
    wait_for(lambda: sequences(tmp_path / "out/7") == sequences(tmp_path / "out/8") == [1])
    wait_for(lambda: not delivery._taken_on)


def test_tenants_whose_folders_are_refused_hold_up_no_other(
    deliver, define, admin, sftp, monkeypatch
):
    define("slices = { 1 = {}, 2 = {}, 3 = {}, 4 = {}, 9 = {} }")
    (out := sftp.folder / "out").mkdir()
    for name in "123478":
        (out / name).touch()
    monkeypatch.setattr(senders, "_FAST_PER_SERVER", 1)
    deliver(sftp.url())()
    assert sequences(out / "9") == [1] and "refused" in receipt(admin, "7").error


def test_a_server_that_takes_one_connection_gets_every_package(deliver, sftp, monkeypatch):
    connect, put, first = Sftp.connect, Transfers.put_folder, []
    is_sending, is_refused = threading.Event(), threading.Event()

    def refusing_a_second(self):
        first.append(self)
        if first[0] is not self and not is_refused.is_set():
            is_sending.wait()
            is_refused.set()
            raise ConnectionError("Too many connections.")
        connect(self)

    def put_after_the_refusal(*given):
        is_sending.set()
        is_refused.wait()
        wait_for(lambda: len(senders_alive()) == 1)
        put(*given)

    def senders_alive():
        return [each for each in threading.enumerate() if each.name == "bynine: sender"]

    monkeypatch.setattr(Sftp, "connect", refusing_a_second)
    monkeypatch.setattr(Transfers, "put_folder", put_after_the_refusal)
    deliver(sftp.url())()
    assert sequences(sftp.folder / "out/7") == sequences(sftp.folder / "out/8") == [1]


def test_every_tenant_of_a_dead_server_is_told_why_it_waits(deliver, define, admin, sftp):
    define("".join(f"slices.{n} = {{}}\n" for n in range(10, 30)))
    sftp.kill()
    deliver(sftp.url())()
    assert all("cannot be reached" in each.error for each in deliveries.receipts(admin))


def test_an_sftp_server_killed_in_mid_upload_shows_no_package(deliver, sftp, retry, monkeypatch):
    run = deliver("env:NOWHERE", s7=sftp.url())
    interrupt_uploads(monkeypatch, sftp.kill)
    run()
    assert [each.suffix for each in (sftp.folder / "out").iterdir()] == [".partial"]

    sftp.start()
    retry()
    assert len(list((sftp.folder / "out").iterdir())) == 1 and ids(sftp.folder / "out") == [1, 2, 3]


def test_an_s3_server_killed_in_mid_upload_had_no_manifest_yet(
    deliver, admin, s3, retry, tmp_path, monkeypatch
):
    run = deliver("env:NOWHERE", s7=s3.url())
    put, calls = Bucket.put_file, []

    def killed_at_the_second(*given):
        calls.append(given)
        if len(calls) == 2:
            s3.download(tmp_path / "before")
            s3.kill()
        put(*given)

    monkeypatch.setattr(Bucket, "put_file", killed_at_the_second)
    monkeypatch.setattr(clouds, "RETRIES", 0)
    run()
    assert [each.name for each in (tmp_path / "before").rglob("*.*")] == ["part-00001.parquet"]
    assert receipt(admin, "7").waiting == 1 and s3.SECRET not in receipt(admin, "7").error
    assert "NOWHERE is not set" in receipt(admin, "8").error

    s3.start()
    retry()
    assert ids(s3.download(tmp_path / "after")) == [1, 2, 3]


def test_resend_mends_a_damaged_package_and_start_again_makes_a_full_one(
    deliver, admin, sftp, retry
):
    run, out = deliver("out", s7=sftp.url()), sftp.folder / "out"
    run()
    next(out.glob("*/tickets/*")).write_bytes(b"damaged")
    deliveries.resend(admin, receipt(admin, "7").last_sent.id)
    retry()
    assert len(list(out.iterdir())) == 1 and ids(out) == [1, 2, 3]

    shutil.rmtree(out)
    deliveries.start_again(admin, SERIES, "7")
    run()
    assert sequences(out) == [2] and ids(out) == [1, 2, 3]


def test_a_new_destination_starts_with_a_full_package(deliver, tmp_path):
    deliver("old")()
    deliver("new")()
    assert sequences(tmp_path / "new/7") == [2] and ids(tmp_path / "new/7") == [1, 2, 3]


def test_a_backlog_stops_going_to_a_destination_once_that_is_changed(
    deliver, retry, tmp_path, monkeypatch
):
    (tmp_path / "wrong").touch()
    run = deliver("out", s7="wrong")
    run()
    run()
    (tmp_path / "wrong").unlink()
    put = Transfers.put_folder
    monkeypatch.setattr(Transfers, "put_folder", lambda *a: put(*a) or deliver("out", s7="right"))
    retry()
    retry()
    assert (sequences(tmp_path / "wrong"), sequences(tmp_path / "right")) == ([1], [])
    monkeypatch.setattr(Transfers, "put_folder", put)
    run()
    assert sequences(tmp_path / "right") == [3] and ids(tmp_path / "right") == [1, 2, 3]


@pytest.mark.parametrize("how", ["resend", "retry", "next run"])
def test_waiting_changes_are_not_sent_to_a_new_destination(deliver, admin, retry, tmp_path, how):
    run = deliver("out", s7="old")
    run()
    shutil.rmtree(tmp_path / "old")
    (tmp_path / "old").touch()
    run()
    run()
    deliver("out", s7="new")
    third, second, _ = deliveries.history(admin, SERIES, "7")
    if how == "resend":
        assert "starts with a full package" in deliveries.resend(admin, second.id)
    if how != "next run":
        retry()
        assert not (tmp_path / "new").exists() and receipt(admin, "7").waiting == 0
    run()
    assert sequences(tmp_path / "new") == [4] and ids(tmp_path / "new") == [1, 2, 3]
    with pytest.raises(InputError, match="Resend in order from the last full one"):
        deliveries.resend(admin, third.id)
    run()
    assert not manifest_of(packages.folders(admin, 5)[0][1])["datasets"]["tickets"]["full"]


def test_a_destination_that_moves_behind_a_variable_starts_with_a_full_package(
    deliver, admin, workspace, tmp_path, monkeypatch
):
    def behind():
        return [each.subject for each in problems.listing(admin) if each.kind == "waiting"]

    monkeypatch.setenv("ACME", str(tmp_path / "old"))
    run = deliver("out", s7="env:ACME")
    run()
    monkeypatch.setenv("ACME", str(tmp_path / "new"))
    warnings = run_now(workspace, "deliver").warnings
    assert any("Slice 7 did not get this package" in each for each in warnings)
    assert behind() == ["7"]
    run()
    assert behind() == []
    assert sequences(tmp_path / "new") == [3] and ids(tmp_path / "new") == [1, 2, 3]


def test_mending_a_destination_s_credentials_sends_what_is_waiting(deliver, sftp, retry):
    deliver("out", s7=sftp.url())()
    sftp.kill()
    deliver("out", s7=sftp.url())()
    sftp.start()
    deliver("out", s7=sftp.url(trust=f"host_key={sftp.rsa_host_key.get_fingerprint()}"))
    retry()
    assert sequences(sftp.folder / "out") == [1, 2]


@pytest.mark.parametrize("server", ["sftp", "s3"])
def test_replay_reads_from_a_destination(deliver, helpdesk, request, tmp_path, monkeypatch, server):
    url, into = request.getfixturevalue(server).url("out"), tmp_path / "copy" / "copy.sqlite"
    into.parent.mkdir()
    run = deliver("out", s7=url)
    run()
    assert [row["id"] for row in replayed(url, into)["tickets"]] == [1, 2, 3]

    helpdesk("update tickets set tenant = 8 where id = 1")
    run()
    download, fetched = Transfers.download, []
    monkeypatch.setattr(Transfers, "download", lambda *a: fetched.append(a[1]) or download(*a))
    monkeypatch.setenv("PACKAGES", url)
    assert [row["id"] for row in replayed("env:PACKAGES", into)["tickets"]] == [2, 3]
    assert [Path(each).name for each in fetched if "-run1-" in each] == ["manifest.json"]
    assert list(into.parent.iterdir()) == [into]


def test_replay_never_prints_a_url_s_secret(bynine, s3):
    for url, status, said in [
        (s3.url("nothing"), 2, "s3://bucket/nothing has no package"),
        (s3.url(bucket="absent"), 1, "s3://absent/out cannot be read"),
        (f"ftp://me:{s3.SECRET}@127.0.0.1/out", 2, "sftp://"),
    ]:
        output = bynine("replay", url, "--into", "copy.sqlite", status=status)
        assert said in output and s3.SECRET not in output


def test_removing_a_slice_tells_of_its_waiting_packages(deliver, admin, workspace, tmp_path):
    (tmp_path / "out").touch()
    deliver("out")()
    effects = definitions.remove(
        admin, {("slices", "7"): workspace.definitions().slices["7"]}, True
    )
    assert "Slice 7 has 1 package waiting, which will not be sent." in effects


def test_a_package_deleted_while_it_waits_is_made_up_for(deliver, admin, retry, tmp_path):
    (tmp_path / "out").touch()
    run = deliver("out")
    run()
    shutil.rmtree(packages.folders(admin, 1)[0][1])
    (tmp_path / "out").unlink()
    retry()
    run()
    assert sequences(tmp_path / "out/7") == [2] and ids(tmp_path / "out/7") == [1, 2, 3]


def test_slices_never_share_a_place(deliver, admin, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"slices.8.to: Slice 7 .* \{slice\}"):
        deliver("out", s7="same", s8="same")

    for name in "AB":
        monkeypatch.setenv(name, str(tmp_path / "same"))
    deliver("out", s7="env:A", s8="env:B")()
    assert not (tmp_path / "same").exists() and "Keep them apart" in receipt(admin, "7").error


@pytest.mark.parametrize(
    "text, problem",
    [
        ('settings.package_folder = "sftp://host/out"', "give a step or a slice a `to`"),
        ('slices.7.to = "ftp://me:hunter2@host/out"', "can be sent to sftp://, s3://"),
        ('slices.7.to = "sftp://host/out"', "sftp://USER@HOST/PATH"),
        ('slices.7.to = "sftp://me:hunter2@host:port/out"', "port"),
        ('slices.7.to = "sftp://me:hunter2@host/home/me@corp.example/out"', "%40"),
        ('slices.7.to = "sftp://me@host:22/out?passphrase=a@hunter2"', "%40"),
        ('slices.7.to = "s3://bucket/out?regoin=x"', "are region, endpoint"),
        ('steps.s = { layer = "ods", extract = "tickets", to = "out" }', "needs a format"),
        ('steps.s = { layer = "ods", extract = ["tickets", "plans"] }', "needs a format"),
        ('steps.s = { layer = "ods", extract = ["tickets", "plan"], format = "csv" }', "'plans'"),
        ('steps.s = { layer = "ods", extract = "salaries", format = "csv" }', "shared = true"),
    ],
)
def test_a_delivery_that_cannot_be_right_is_refused(define, text, problem):
    with pytest.raises(InputError) as refusal:
        define(text)
    assert problem in str(refusal.value) and "hunter2" not in str(refusal.value)
