"""Every kind of destination gets a file whole or not at all, and no transfer hangs."""

import io
import json
import threading
from urllib.request import urlopen

import pytest

from core.errors import TransientError
from core.model.destinations import Destination
from core.packages import transfer
from core.packages.transfer import TransferError, clouds, progress
from core.packages.transfer.folder import Folder
from core.packages.transfer.sftp import Sftp
from core.steps.context import Stop, StoppedError
from tests.support.http_link import link_to
from tests.support.processes import wait_for

PART = clouds.PART_BYTES
LARGE = bytes(range(256)) * (PART * 5 // 512)  # two and a half parts


class Place:
    def __init__(self, url):
        self.address = Destination(url).address()

    def put(self, content, name="data.parquet", check_stop=lambda: None):
        file = io.BytesIO(content) if isinstance(content, bytes) else content
        with transfer.connected(self.address.server, check_stop) as transfers:
            transfers.put_file(file, f"{self.address.path}/{name}")

    def put_folder(self, folder, content):
        names = ["rows/part.parquet", "manifest.json"]
        (folder / "rows").mkdir(parents=True, exist_ok=True)
        for name in names:
            (folder / name).write_bytes(content)
        with transfer.connected(self.address.server) as transfers:
            transfers.put_folder(folder, names, f"{self.address.path}/package")


class Watched(io.BytesIO):
    """A file that calls `midway` when half of it has been read."""

    def __init__(self, midway):
        super().__init__(LARGE)
        self._midway = [midway]

    def read(self, size=-1):
        if self.tell() > len(LARGE) / 2 and self._midway:
            self._midway.pop()()
        return super().read(size)


def contents(folder):
    """With hidden files, and with empty folders as None."""
    return {
        each.relative_to(folder).as_posix(): each.read_bytes() if each.is_file() else None
        for each in folder.rglob("*")
        if each.is_file() or not any(each.iterdir())
    }


def unfinished_uploads(s3):
    with urlopen(f"{s3.endpoint}/bucket?uploads") as answer:
        return answer.read().count(b"<UploadId>")


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(clouds, "FIRST_RETRY_SECONDS", 0.01)


@pytest.fixture(params=["folder", "sftp", "plain sftp", "s3"])
def place(request, tmp_path):
    """Its `contents()` are all that the server holds."""
    if request.param == "folder":
        made = Place(str(tmp_path / "out"))
        made.contents = lambda: contents(tmp_path / "out")
    elif request.param == "s3":
        s3 = request.getfixturevalue("s3")
        made = Place(s3.url())
        made.contents = lambda: (
            contents(s3.download(tmp_path / "got") / "out")
            | dict.fromkeys(range(unfinished_uploads(s3)))
        )
    else:
        sftp = request.getfixturevalue("sftp")
        if request.param == "plain sftp":
            sftp.kill()
            sftp.start(denied="posix-rename")
        made = Place(sftp.url())
        made.contents = lambda: contents(sftp.folder / "out")
    return made


def test_a_file_is_the_old_one_until_it_is_the_new_one(place, tmp_path):
    place.put(b"old")
    seen = []
    place.put(Watched(lambda: seen.append(place.contents()["data.parquet"])))
    assert seen == [b"old"] and place.contents() == {"data.parquet": LARGE}

    place.put(b"old")
    stop = Stop()

    def cancel():
        stop.request("Cancelled.")
        wait_for(lambda: is_abandoned)

    is_abandoned, abandon = [], progress.Progress.abandon
    with pytest.MonkeyPatch.context() as patch, pytest.raises(StoppedError):
        patch.setattr(progress.Progress, "abandon", lambda it: is_abandoned.append(abandon(it)))
        patch.setattr(transfer, "_CLEAN_UP_SECONDS", 60)
        place.put(Watched(cancel), check_stop=stop.check)
    assert place.contents() == {"data.parquet": b"old"}

    for content in (b"first", b"sent again"):
        place.put_folder(tmp_path / "package", content)
        expected = dict.fromkeys(["package/rows/part.parquet", "package/manifest.json"], content)
        assert place.contents() == expected | {"data.parquet": b"old"}


def test_a_server_that_cannot_rename_folders_gets_the_manifest_last(sftp, tmp_path, monkeypatch):
    rename, replace, order = Sftp.rename, Sftp.replace, []

    def rename_files_only(self, path, target):
        if (sftp.folder / path.removeprefix("/~/")).is_dir():
            raise PermissionError("Operation unsupported")
        rename(self, path, target)

    monkeypatch.setattr(Sftp, "rename", rename_files_only)
    monkeypatch.setattr(Sftp, "replace", lambda *a: order.append(a[2]) or replace(*a))
    Place(sftp.url()).put_folder(tmp_path / "package", b"rows")
    assert order == ["/~/out/package/rows/part.parquet", "/~/out/package/manifest.json"]
    assert set(contents(sftp.folder).values()) == {b"rows"}


def test_a_server_that_renames_nothing_keeps_its_file_and_the_right_is_named(sftp):
    Place(sftp.url()).put(b"old")
    sftp.kill()
    sftp.start(denied="posix-rename,rename")
    with pytest.raises(TransferError, match="refused to rename") as raised:
        Place(sftp.url()).put(b"new")
    assert not isinstance(raised.value, TransientError)
    assert contents(sftp.folder) == {"out/data.parquet": b"old"}


def test_any_of_a_server_s_host_keys_is_trusted_by_its_fingerprint(sftp):
    for key in (sftp.rsa_host_key, sftp.host_key, sftp.rsa_host_key):
        Place(sftp.url(trust=f"host_key={key.get_fingerprint()}")).put(key.algorithm)
        assert contents(sftp.folder) == {"out/data.parquet": key.algorithm}


def test_a_lost_connection_is_worth_retrying_and_the_next_try_clears_up(sftp):
    with pytest.raises(TransientError):
        Place(sftp.url()).put(Watched(sftp.kill))
    assert all(name.startswith("out/.") for name in contents(sftp.folder))
    sftp.start()
    Place(sftp.url()).put(b"new")
    assert contents(sftp.folder) == {"out/data.parquet": b"new"}


def test_a_folder_that_hangs_times_out_and_commits_nothing_when_it_wakes(tmp_path, monkeypatch):
    write, awake, threads = Folder.write, threading.Event(), []

    def hanging_once(*given):
        write(*given)
        if not threads:
            threads.append(threading.current_thread())
            monkeypatch.setattr(progress, "SILENCE_SECONDS", 0.01)
            given[0].progress.made()
            awake.wait()

    monkeypatch.setattr(Folder, "write", hanging_once)
    monkeypatch.setattr(transfer, "_CLEAN_UP_SECONDS", 0)
    place = Place(str(tmp_path / "out"))
    with pytest.raises(TransientError, match="timed out"):
        place.put(b"stale")
    monkeypatch.setattr(progress, "SILENCE_SECONDS", 60)
    place.put(b"new")
    awake.set()
    threads[0].join()
    assert contents(tmp_path / "out") == {"data.parquet": b"new"}


def test_the_deadline_counts_silence_and_not_the_whole_transfer(monkeypatch):
    now = [0]
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    watch = progress.Progress()
    for _ in watch.blocks(io.BytesIO(b"slowly"), 1):
        now[0] += 59
        assert not watch.seconds_overdue()
    now[0] += 61
    assert watch.seconds_overdue() == 60


def test_s3_is_asked_again_and_keeps_no_parts_of_a_failed_upload(s3, tmp_path):
    with link_to(s3.port) as link:
        place = Place(s3.url().replace(s3.endpoint, link.endpoint))
        link.answer = lambda request: 503 if len(link.requests) % 2 else None
        place.put(LARGE)
        assert max(each.size for each in link.requests) == PART

        for failing in ("partNumber=1", "partNumber=2", "partNumber=3"):
            link.answer = lambda request, failing=failing: 503 * (failing in request.path)
            with pytest.raises(TransientError, match="503"):
                place.put(LARGE[::-1])
            assert unfinished_uploads(s3) == 0
    assert contents(s3.download(tmp_path / "got")) == {"out/data.parquet": LARGE}


def test_a_bucket_that_never_answers_times_out(monkeypatch):
    monkeypatch.setattr(transfer, "_CLEAN_UP_SECONDS", 0)
    over = threading.Event()
    with link_to() as link:
        link.answer = lambda request: over.wait() and 400
        address = Place(f"s3://key:secret@bucket/out?endpoint={link.endpoint}").address
        with transfer.connected(address.server) as transfers:
            monkeypatch.setattr(progress, "SILENCE_SECONDS", 0.3)
            with pytest.raises(TransientError, match="timed out"):
                transfers.put_file(io.BytesIO(b"rows"), "/out/data.parquet")
        over.set()


def test_azure_is_never_sent_an_empty_blob_and_needs_only_the_right_to_write():
    with link_to() as link:
        place = Place(f"az://account@box/out?endpoint={link.endpoint}&sas_token=sp=w%26sig=hunter2")
        link.answer = lambda request: 201
        place.put(b"small")
        place.put(LARGE)
        assert {each.method for each in link.requests} == {"PUT"}
        assert all(each.size and "sig=hunter2" in each.path for each in link.requests)
        assert "comp=blocklist" in link.requests[-1].path

        link.answer = lambda request: 403
        with pytest.raises(TransferError, match=r"right to write \(w\)") as raised:
            place.put(b"small")
        assert "hunter2" not in str(raised.value) and not isinstance(raised.value, TransientError)


def test_s3_keys_come_from_the_url_then_the_environment_then_the_profile(tmp_path, monkeypatch):
    profiles = tmp_path / "credentials"
    profiles.write_text(
        "[work]\naws_access_key_id = FILED\naws_secret_access_key = s\n"
        "[sso]\nsso_session = company\n"
    )
    for name, value in {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_SHARED_CREDENTIALS_FILE": str(profiles),
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_PROFILE": "work",
        "AWS_ACCESS_KEY_ID": "AMBIENT",
        "AWS_SECRET_ACCESS_KEY": "s",
        "AWS_SESSION_TOKEN": "ambient",
    }.items():
        monkeypatch.setenv(name, value)
    with link_to() as link:
        link.answer = lambda request: 200
        monkeypatch.setenv("AWS_ENDPOINT_URL", link.endpoint)

        def signature(url):
            Place(url).put(b"rows")
            return link.requests[-1].authorization

        given = signature("s3://GIVEN:s@bucket/out")
        assert "Credential=GIVEN/" in given and "security-token" not in given
        assert "Credential=AMBIENT/" in signature("s3://bucket/out")
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        assert "Credential=FILED/" in signature("s3://bucket/out")
        monkeypatch.setenv("AWS_PROFILE", "sso")
        monkeypatch.setenv("PATH", str(tmp_path))
        with pytest.raises(TransferError, match=r"profile 'sso' signs in .* AWS CLI"):
            signature("s3://bucket/out")
        exported = {"AccessKeyId": "SSO", "SecretAccessKey": "s", "Expiration": "2999-01-01T00:00Z"}
        (tmp_path / "aws").write_text(f"#!/bin/sh\necho '{json.dumps(exported)}'")
        (tmp_path / "aws").chmod(0o755)
        assert "Credential=SSO/" in signature("s3://bucket/out")
