"""A real OpenSSH server and an S3 server on loopback, which tests can stop and start."""

import getpass
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

import asyncssh
import psutil
import pytest
from pyarrow import fs

from tests.support.processes import free_port, is_listening, kill_with_children, wait_for
from tests.support.servers import IS_ROOT, program, tool


@cache
def _rsa_key():
    return asyncssh.generate_private_key("ssh-rsa")


class _Server:
    def __init__(self):
        self.port, self._process = free_port(), None

    def start(self):
        self._process = psutil.Popen(
            self.command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        wait_for(lambda: is_listening(self.port), self.command[0])

    def kill(self):
        """With the processes that serve its connections."""
        kill_with_children(self._process)
        self._process.wait()


class Sftp(_Server):
    """It takes one key, and allows SFTP alone. What it is sent lands in `folder`."""

    def __init__(self, home):
        super().__init__()
        self.folder, self.key_file = home / "served", home / "client"
        self.folder.mkdir()
        self._frozen = []
        self.host_key, client = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
        self.rsa_host_key = _rsa_key()
        for key, name in ((self.host_key, "host"), (self.rsa_host_key, "rsa"), (client, "client")):
            (home / name).touch(mode=0o600)
            key.write_private_key(home / name)
        client.write_public_key(home / "authorized")
        (home / "config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {home / 'host'}\nPidFile none\n"
            f"AuthorizedKeysFile {home / 'authorized'}\nStrictModes no\nUsePAM no\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\nDisableForwarding yes\n"
            f"HostKey {home / 'rsa'}\nSubsystem sftp internal-sftp\n"
        )
        if IS_ROOT:  # where it drops its privileges
            Path("/run/sshd").mkdir(exist_ok=True)
        self._sshd = [program("sshd"), "-D", "-e", "-f", home / "config"]

    def start(self, denied=None):
        """`denied` names the requests that it refuses, such as posix-rename."""
        serve = f"internal-sftp -d {self.folder}" + (f" -P {denied}" if denied else "")
        self.command = [*self._sshd, "-o", f"ForceCommand={serve}"]
        super().start()

    def freeze_writer_of(self, folder):
        """Stops the process that has a file open in the folder. sshd itself goes on answering."""
        for child in self._process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if any(Path(each.path).is_relative_to(folder) for each in child.open_files()):
                    child.suspend()
                    self._frozen.append(child)
                    return True
        return False

    def kill(self):
        while self._frozen:  # each lost its parent when its client gave up
            kill_with_children(self._frozen.pop())
        super().kill()

    def url(self, path="out", trust=None):
        trust = f"host_key={self.host_key.get_fingerprint()}" if trust is None else trust
        address = f"{getpass.getuser()}@127.0.0.1:{self.port}"
        return f"sftp://{address}/~/{path}?key_file={self.key_file}&{trust}"


class S3(_Server):
    SECRET = "not/a+real-secret-key"

    def __init__(self):
        super().__init__()
        self.command = [tool("moto_server", ".venv-s3"), "-H", "127.0.0.1", "-p", str(self.port)]
        self.endpoint = f"http://127.0.0.1:{self.port}"

    def start(self):
        """With one empty bucket, since it keeps nothing across a restart."""
        super().start()
        self.files = fs.S3FileSystem(
            access_key="test",
            secret_key=self.SECRET,
            region="us-east-1",
            endpoint_override=self.endpoint,
            allow_bucket_creation=True,
        )
        self.files.create_dir("bucket")

    def url(self, path="out", bucket="bucket"):
        return f"s3://test:{self.SECRET}@{bucket}/{path}?endpoint={self.endpoint}"

    def download(self, into):
        for each in self.files.get_file_info(fs.FileSelector("bucket", recursive=True)):
            if each.is_file:
                path = into / each.path.removeprefix("bucket/")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self.files.open_input_file(each.path).read())
        return into


@pytest.fixture
def sftp(tmp_path, monkeypatch):
    (home := tmp_path / "sshd").mkdir()
    monkeypatch.setenv("HOME", str(home))  # none of the developer's keys or known hosts
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    server = Sftp(home)
    server.start()
    yield server
    server.kill()


@pytest.fixture
def s3(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    server = S3()
    server.start()
    yield server
    server.kill()
