"""Packed files, JSON Lines and encodings."""

import gzip
import io
import zipfile
from datetime import date
from decimal import Decimal as D

import pytest

from core import files
from core.errors import InputError
from tests.support.inbox import book

CSV = b"id,amount\n1,5.25\n2,6\n"
JSON_LINES = b'{"id": 1, "amount": 5.25}\r\n\r\n{"amount": 6, "id": 2}'


def zipped(parts, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return packed.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(CSV[:12]) + gzip.compress(CSV[12:]),
        zipped({"out/": "", "out/a.csv": CSV, "__MACOSX/out/._a.csv": "x"}),
        JSON_LINES,
        gzip.compress(JSON_LINES.decode().encode("utf-16")),
    ],
    ids=["gzip", "zip", "jsonl", "jsonl.gz"],
)
def test_packed_files_and_json_lines_load_like_csv(inbox, workspace, content):
    inbox.drop("a", content)
    assert inbox.load() == {}
    assert inbox.rows() == [(1, D("5.25"), "a"), (2, 6, "a")]
    assert not list(workspace.home.glob("unpacking/*/*"))
    assert [row.cells for row in files.read(content).rows] == [("1", "5.25"), ("2", "6")]


def test_a_file_that_is_packed_after_its_load_is_not_loaded_again(inbox):
    path = inbox.drop("a.csv", CSV)
    inbox.load()
    path.unlink()
    inbox.drop("a.csv.gz", gzip.compress(CSV))
    inbox.drop("a.zip", zipped({"a.csv": CSV}))
    assert inbox.load() == {} and inbox.column("id") == [1, 2]


def test_bad_archives_are_set_aside_with_the_cause(inbox):
    causes = {
        "cut": (gzip.compress(CSV)[:-9], "damaged or incomplete"),
        "cut zip": (zipped({"a.csv": CSV})[:-30], "damaged or incomplete"),
        "two": (zipped({"a.csv": CSV, "b.csv": CSV}), "holds a.csv and b.csv"),
        "twice": (gzip.compress(gzip.compress(CSV)), "packed twice"),
        "bomb": (gzip.compress(b"1\n" * 2**24), "over 200 times its size"),
        "method": (zipped({"a.csv": CSV}, zipfile.ZIP_BZIP2), "Deflate"),
        "xz": (b"\xfd7zXZ\0\0\4", "packed with xz"),
    }
    for name, (content, _) in causes.items():
        inbox.drop(name, content)
    reasons = inbox.load()
    assert {name: cause in reasons[name] for name, (_, cause) in causes.items()} == dict.fromkeys(
        causes, True
    ), reasons


def test_json_values_arrive_exactly(read):
    found = read(
        '{"Big": 12345678901234567.89, "code": "007", "on": true, "day": "2025-03-09", "n": 1E3}\n'
        '{"Big": 1.234, "on": null, "n": 2, "late": {"rate": 0.10, "tags": ["é", null]}}\n'
    )
    assert found == {
        "big": [D("12345678901234567.89"), D("1.234")],
        "code": ["007", None],
        "on": [True, None],
        "day": [date(2025, 3, 9), None],
        "n": [1000, 2],
        "late": [None, '{"rate":0.10,"tags":["é",null]}'],
    }
    assert read('{"a": 1.234}', decimal=",") == {"a": [D("1.234")]}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('{"a": 1}\n{"a": 2', "Line 2 is not one JSON object"),
        ('[{"a": 1}, {"a": 2}]', "it is a list"),
        ('{\n  "a": 1\n}', "Line 1 is not one JSON object"),
        ('{"a": 1, "a": 2}', "the key 'a' twice"),
        ('{"a": 1}\n{"A": 2}', "2 columns 'a'"),
        ('{"a": "\\ud800"}', "a bad"),
        ('{"a": ' + "[" * 100 + "]" * 100 + "}", "nested too deeply. The limit is 100"),
        ('{"a": ' * 50_000 + "1" + "}" * 50_000, "nested too deeply. The limit is 100"),
        ("".join(f'{{"k{n}": 1}}\n' for n in range(1001)), "over 1,000 keys"),
        ("a,b\n1," + "x" * 16_000_000, "A line is over the limit"),
    ],
    ids=range(10),
)
def test_broken_lines_are_refused_with_the_cause(read, content, said):
    with pytest.raises(InputError, match=said):
        read(content)


LEGACY = [("Łódź", "cp1250"), ("İstanbul", "cp1254"), ("Zürich", "cp1252"), ("Oslo", "utf-16-le")]


@pytest.mark.parametrize(("city", "encoding"), LEGACY)
def test_a_step_asks_for_the_encoding(inbox, city, encoding):
    inbox.drop("a.csv", f"city\n{city}\n".encode(encoding))
    assert "give the step its encoding" in inbox.load()["a.csv"] and inbox.rows() is None
    inbox.configure(f'encoding = "{encoding}"')
    inbox.drop("b.csv", "city\nÅre\n".encode("utf-8-sig"), age=30)
    inbox.load()
    assert inbox.column("city", "_file") == [city, "Åre"]


@pytest.mark.parametrize(("city", "encoding"), LEGACY)
def test_a_small_table_needs_its_encoding_too(city, encoding):
    saved = f"city\n{city}\n".encode(encoding)
    assert files.read(saved, encoding=encoding).rows == [(2, (city,))]
    with pytest.raises(InputError, match=r"not .*UTF-8.* it as UTF-8"):
        files.read(saved)
    with pytest.raises(InputError, match="not an encoding"):
        files.read(saved, encoding="polish")


def test_the_first_bad_byte_is_shown_in_its_line():
    with pytest.raises(InputError, match=r"not UTF-8 text, near '2,Z\?rich'\."):
        files.read("id,city\r\n1,Oslo\r\n2,Zürich\r\n3,Bern\r\n".encode("cp1252"))


def with_sheet(tmp_path, change):
    book([["name", "zone"], ["Oslo", "CET"]])(path := tmp_path / "book.xlsx")
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    return zipped(parts | {sheet: parts[sheet].replace(*change)})


@pytest.mark.parametrize(
    ("row", "cell"),
    [
        (b'<row r="1000000"><c r="BH1000000"><v>1</v></c></row>', "BH1000000"),
        (b'<row r="1000000"><c t="n" r="J1000000"><v>1</v></c></row>', "J1000000"),
        (b'<row r="1000000">' + b"<c/>" * 59 + b"<c><v>1</v></c></row>", "BH1000000"),
    ],
)
def test_a_far_cell_is_refused_whatever_the_sheet_says_its_size_is(tmp_path, row, cell):
    with pytest.raises(InputError, match=f"reaches to cell {cell},"):
        files.read(with_sheet(tmp_path, (b"</sheetData>", row + b"</sheetData>")))


@pytest.mark.parametrize(
    "change",
    [
        (b'ref="A1:B2"', b'ref="A1:XFD1048576"'),
        (b"</sheetData>", b'<row r="1000000"><c r="BH1000000" s="0"/></row></sheetData>'),
    ],
)
def test_formatting_that_reaches_far_is_no_fault(tmp_path, change):
    assert files.read(with_sheet(tmp_path, change)).rows == [(2, ("Oslo", "CET"))]
