"""A stand-in for SQL Server on loopback: enough of its protocol, TDS, for the real driver.

It runs no SQL. It knows one table, `t`, and answers a SELECT with the listed columns of every row.
The formats are from Microsoft's specification, MS-TDS.
"""

import ctypes
import re
import socket
import ssl
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from socketserver import BaseRequestHandler, ThreadingTCPServer
from types import SimpleNamespace
from uuid import UUID

import pytest

from tests.support.servers import program

PASSWORD = "p;w}d é"

_BATCH, _REPLY, _ATTENTION, _TRANSACTION, _PRELOGIN = 1, 4, 6, 14, 18
_LATIN_1 = bytes.fromhex("0904d00034")


class StandIn(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, certificate):
        super().__init__(("127.0.0.1", 0), _Session)
        self.port, self.certificate = self.server_address[1], certificate
        self.plain_url = f"mssql://reader:p%3Bw%7Dd%20%C3%A9@127.0.0.1:{self.port}/shop"
        self.url = f"{self.plain_url}?TrustServerCertificate=yes"  # it is self-signed
        self.columns, self.rows = {"id": "int"}, []
        self.snapshot, self.row_versions, self.zone = 1, 0, "(UTC) Coordinated Universal Time"
        self.has_tls, self.has_duplicates, self.version = True, False, 16
        # Columns that are "masked", "computed", "period" or a graph's "internal"; and a policy.
        self.facts, self.has_policy, self.untraced = {}, False, []
        # "hang", "deaf", "drop" or an error's number, by stage: login, catalog, start or middle.
        self.trouble, self.before_read = {}, lambda sql: None
        self.logins, self.statements, self.open_sessions, self.cancels = [], [], 0, 0

    @property
    def selects(self):
        return [each for each in self.statements if re.match(r"SELECT .* AS c0", each)]

    def answer(self, sql):
        """The types of the result's columns, and its rows."""
        described = [(name, *_declared(kind)) for name, kind in self.columns.items()]
        if "sys.databases" in sql:
            facts = (self.snapshot, self.row_versions, 51, "READ_WRITE", 0, self.version)
            return ["int", "int", "int", "nvarchar", "int", "int"], [facts]
        if "is_masked" in sql:
            facts = [(1, *each) for each in self.facts.items()]
            return ["int", "nvarchar", "nvarchar"], facts + [(1, "p", "policy")] * self.has_policy
        if "sys.security_predicates" in sql:
            return ["int"], [(1,)]
        if "dm_exec_describe" in sql:
            return ["nvarchar", "bit", "nvarchar", "int"], [
                (name, False, *((None, None) if name in self.untraced else (name, 1)))
                for name in self.columns
            ]
        if "c.is_nullable" in sql:
            return ["int", "nvarchar", "bit", "nvarchar", "int"], [
                (1, name, False, kind, int(self.facts.get(name) == "period"))
                for name, kind, *_ in described
            ]
        if "sys.columns WHERE" in sql:
            if "is_hidden = 0" in sql:
                described = [each for each in described if self.facts.get(each[0]) != "internal"]
            return ["nvarchar", "nvarchar", "int", "int"], described
        if "sp_describe" in sql:
            rows = [(0, 0, n, 0, 0, f"{kind}(9)", 0, p, s) for n, kind, p, s in described]
            return ["nvarchar" if n in (2, 5) else "int" for n in range(9)], rows
        canned = {
            "SELECT @@SPID": (["int"], [(51,)]),
            "CURRENT_TIMEZONE": (["nvarchar"], [(self.zone,)]),
            "OBJECT_ID": (["int", "nvarchar"], [(1, "U")] * ("'[t]'" in sql)),
            "SCHEMA_NAME": (["nvarchar"] * 3, [("dbo", "sales", "a"), ("dbo", "dbo", "t")]),
            "sys.indexes": (["int", "bit", "nvarchar"], [(1, True, "id")]),
            "sys.partitions": (["bigint"], [(len(self.rows),)]),
            "sys.sysprocesses": (["int"], [(53,)]),
            "HAVING COUNT": (["int"], [(1,)] * self.has_duplicates),
        }
        if found := [result for word, result in canned.items() if word in sql]:
            return found[0]
        asked = re.findall(r"(RTRIM\()?src\.\[(\w+)\]\)? AS c\d+", sql)
        named = (dict(zip(self.columns, row, strict=True)) for row in self.rows)
        return ["nvarchar" if trim else self.columns[name] for trim, name in asked], (
            [row[name].rstrip() if trim and row[name] else row[name] for trim, name in asked]
            for row in named
        )


class _Session(BaseRequestHandler):
    def handle(self):
        self.tls, self.unread = None, b""
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.server.open_sessions += 1
        with suppress(OSError):
            self.sign_in()
            while True:
                self.serve(*self.receive())
        self.server.open_sessions -= 1

    def sign_in(self):
        _, options = self.receive()
        (at,) = (options[n + 2] for n in range(0, options.index(0xFF), 5) if options[n] == 1)
        is_encrypted = self.server.has_tls and options[at] == 1
        layout = struct.pack(">BHHBHHB", 0, 11, 6, 1, 17, 1, 0xFF)
        self.send(layout + bytes([16, 0, 0, 0, 0, 0, 1 if is_encrypted else 2]))
        if is_encrypted:
            self.shake_hands()
        _, login = self.receive()

        def field(place):
            at, size = struct.unpack_from("<HH", login, place)
            return login[at : at + 2 * size]

        password = bytes((each ^ 0xA5) >> 4 | (each ^ 0xA5) << 4 & 0xF0 for each in field(44))
        user, app, database = (field(place).decode("utf-16le") for place in (40, 48, 68))
        self.server.logins.append(
            SimpleNamespace(user=user, app=app, database=database, is_encrypted=is_encrypted)
        )
        if password.decode("utf-16le") != PASSWORD:
            self.send(_error(18456, f"Login failed for user '{user}'."))
        elif not self.meets_trouble("login"):
            collation = _token(0xE3, b"\x07\x05" + _LATIN_1 + b"\0")
            size = _token(0xE3, b"\x04" + _name("4096") + _name("4096"))
            welcome = _token(0xAD, b"\x01\x74\0\0\x04" + _name("Stand-in") + bytes([16, 0, 0, 0]))
            self.send(collation + welcome + size + _done())

    def shake_hands(self):
        """The handshake travels inside packets, and from then on packets inside TLS."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.maximum_version = ssl.TLSVersion.TLSv1_2
        context.load_cert_chain(self.server.certificate, self.server.certificate.with_name("key"))
        self.incoming, self.outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        tls, is_done = context.wrap_bio(self.incoming, self.outgoing, server_side=True), False
        while not is_done:
            self.incoming.write(self.receive()[1])
            with suppress(ssl.SSLWantReadError):
                tls.do_handshake()
                is_done = True
            if self.outgoing.pending:
                self.send(self.outgoing.read(), _PRELOGIN)
        self.tls = tls

    def serve(self, kind, message):
        if kind == _ATTENTION:
            self.server.cancels += 1
            return self.send(_done(0x20))
        sql = message[int.from_bytes(message[:4], "little") :].decode("utf-16le", "ignore").strip()
        sql, end_mark, _ = sql.partition(";\nSELECT @@ERROR")
        self.server.statements.append(sql if kind == _BATCH else "")
        if kind != _BATCH or not sql.startswith(("SELECT", "EXEC")):
            return self.send(_done())
        is_read = sql in self.server.selects and "HAVING" not in sql
        if "sysprocesses" not in sql and self.meets_trouble("start" if is_read else "catalog"):
            return None
        if is_read:
            self.server.before_read(sql)
        kinds, rows = self.server.answer(sql)
        types = [_wire_type(each) for each in kinds]
        data = bytearray(struct.pack("<BH", 0x81, len(types)))
        for number, (info, _) in enumerate(types):
            data += struct.pack("<IH", 0, 1) + info + _name(f"c{number}")
        for row in rows:
            data += b"\xd1" + b"".join(write(v) for (_, write), v in zip(types, row, strict=True))
        if is_read and "middle" in self.server.trouble:
            self.send(data, is_last=False)
            return self.meets_trouble("middle")
        if end_mark:
            zero = struct.pack("<BHIH", 0x81, 1, 0, 1) + b"\x26\x04\0\xd1\x04" + bytes(4)
            data += _done(1) + zero
        return self.send(data + _done())

    def meets_trouble(self, stage):
        trouble = self.server.trouble.get(stage)
        if trouble == "drop":
            raise ConnectionError
        while trouble == "deaf":
            self.receive()
        if trouble == "hang":
            cancel = self.receive()
            if stage == "middle":  # the answer ends, and then the cancel is acknowledged
                self.send(_done(2))
            self.serve(*cancel)
        elif trouble:
            self.send(_error(trouble, f"It went wrong, with error {trouble}."))
        return trouble

    def receive(self):
        message, is_last = b"", False
        while not is_last:
            kind, status, size = struct.unpack(">BBH4x", self.take(8))
            message, is_last = message + self.take(size - 8), status & 1
        return kind, message

    def take(self, count):
        while len(self.unread) < count:
            if not (data := self.request.recv(65_536)):
                raise ConnectionError
            if self.tls:
                self.incoming.write(data)
                data = b""
                with suppress(ssl.SSLWantReadError):
                    while part := self.tls.read(65_536):
                        data += part
            self.unread += data
        taken, self.unread = self.unread[:count], self.unread[count:]
        return taken

    def send(self, data, kind=_REPLY, is_last=True):
        for at in range(0, len(data), 4088):
            part, status = data[at : at + 4088], is_last and at + 4088 >= len(data)
            packet = struct.pack(">BBHHBx", kind, status, len(part) + 8, 51, 1) + part
            if self.tls:
                self.tls.write(packet)
                packet = self.outgoing.read()
            self.request.sendall(packet)


def _name(text):
    return bytes([len(text)]) + text.encode("utf-16le")


def _token(kind, body):
    return struct.pack("<BH", kind, len(body)) + body


def _done(status=0):
    return struct.pack("<BHHQ", 0xFD, status, 0, 0)


def _error(number, text):
    head = struct.pack("<IBBH", number, 1, 16, len(text)) + text.encode("utf-16le")
    return _token(0xAA, head + _name("") + _name("") + struct.pack("<I", 1)) + _done(2)


def _declared(kind):
    """`decimal(12,2)` as its name, precision and scale. A time has seven digits of a second."""
    name, *size = re.findall(r"\w+", kind)
    is_time = name in ("datetime2", "datetimeoffset")
    return (name, *map(int, size)) if len(size) == 2 else (name, 0, 7 * is_time)


def _wire_type(kind):
    """How a type is announced, and a function that writes its values."""
    name, precision, scale = _declared(kind)
    info, write = {
        "bit": (b"\x68\x01", lambda v: bytes([v])),
        "tinyint": (b"\x26\x01", lambda v: bytes([v])),
        "int": (b"\x26\x04", struct.Struct("<i").pack),
        "bigint": (b"\x26\x08", struct.Struct("<q").pack),
        "real": (b"\x6d\x04", struct.Struct("<f").pack),
        "float": (b"\x6d\x08", struct.Struct("<d").pack),
        "money": (b"\x6e\x08", lambda v: struct.pack("<iI", *divmod(_unscaled(v, 4), 2**32))),
        "decimal": (bytes([0x6A, 17, precision, scale]), lambda v: _decimal(v, scale)),
        "uniqueidentifier": (b"\x24\x10", lambda v: UUID(v).bytes_le),
        "date": (b"\x28", _days),
        "datetime": (b"\x6f\x08", _datetime),
        "datetime2": (b"\x2a\x07", _datetime2),
        # Its value is the time in UTC, and the offset in minutes.
        "datetimeoffset": (b"\x2b\x07", lambda v: _datetime2(v[0]) + struct.pack("<h", v[1])),
        "char": (b"\xaf\x08\0" + _LATIN_1, lambda v: v.encode("cp1252")),
        "varchar": (b"\xa7\x40\x1f" + _LATIN_1, lambda v: v.encode("cp1252")),
        "nvarchar": (b"\xe7\x40\x1f" + _LATIN_1, lambda v: v.encode("utf-16le", "surrogatepass")),
        "varbinary": (b"\xa5\x40\x1f", bytes),
        "timestamp": (b"\xad\x08\0", bytes),
    }[name]
    width = 2 if info[0] >= 0xA5 else 1

    def sized(value):
        if value is None:
            return b"\xff\xff" if width == 2 else b"\0"
        return len(data := write(value)).to_bytes(width, "little") + data

    return info, sized


def _unscaled(text, scale):
    return int(f"{Decimal(text):.{scale}f}".replace(".", ""))


def _decimal(text, scale):
    number = _unscaled(text, scale)
    return bytes([number >= 0]) + abs(number).to_bytes(16, "little")


def _days(text):
    return (date.fromisoformat(text[:10]).toordinal() - 1).to_bytes(3, "little")


def _seconds(text):
    hours, minutes, seconds = text[11:].split(":")
    return int(hours) * 3600 + int(minutes) * 60 + Decimal(seconds)


def _datetime(text):
    days = (datetime.fromisoformat(text) - datetime(1900, 1, 1)).days
    return struct.pack("<iI", days, round(_seconds(text) * 300))


def _datetime2(text):
    return int(_seconds(text) * 10**7).to_bytes(5, "little") + _days(text)


@pytest.fixture(scope="session")
def self_signed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    request = "req -x509 -nodes -newkey rsa:2048 -subj /CN=fallback -keyout key -out server.pem"
    subprocess.run(
        [program("openssl"), *request.split()], check=True, capture_output=True, cwd=folder
    )
    return folder / "server.pem"


@pytest.fixture
def sql_server(self_signed):
    if sys.platform == "linux":
        try:
            for library in ("libltdl.so.7", "libgssapi_krb5.so.2"):
                ctypes.CDLL(library)
        except OSError:
            pytest.skip(f"Microsoft's driver needs {library}, which is not installed")
    with StandIn(self_signed) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
