import pytest
import xlsxwriter

from core import files
from core.errors import InputError

CLEAN = 'Name,Time zone\n"São Paulo, SP",America/Sao_Paulo\nZürich,NA\n'
CELLS = [("São Paulo, SP", "America/Sao_Paulo"), ("Zürich", "NA")]


@pytest.mark.parametrize(
    "saved",
    [
        *(CLEAN.encode(each) for each in ("utf-8", "utf-8-sig", "utf-16")),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("ü", "u\u0308").encode(),
        CLEAN.replace("\n", ",\r\n,,\r\n").encode(),
        f"Our offices\nExported,2025-03-01\n\n{CLEAN}".encode(),
        "NAME\tTIME_ZONE \nSão Paulo, SP\tAmerica/Sao_Paulo\n  \nZürich\tNA".encode(),
        "sep=;\nname;time zone\nSão Paulo, SP;America/Sao_Paulo\nZürich;NA\n".encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(saved):
    table = files.read(saved)
    assert (table.keys, [row.cells for row in table.rows]) == (["name", "time_zone"], CELLS)


def test_rows_keep_their_numbers_and_short_ones_are_padded():
    assert files.read(b"Title\n\na,b\n1,2\n\n3\n").rows == [(4, ("1", "2")), (6, ("3", ""))]


def test_one_column_may_hold_a_stray_separator():
    rows = files.read(b"name\nParis\nWashington, DC\nRome\n").rows
    assert [row.cells for row in rows] == [("Paris",), ("Washington, DC",), ("Rome",)]


def test_known_names_find_the_sheet_and_the_header(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet().write(0, 0, "Read me")
        sheet = book.add_worksheet()
        for number, row in enumerate([["Made", "by", "HR"], ["Name", "Users"], ["Cairo", 40]], 1):
            sheet.write_row(number, 0, row)
    table = files.read(tmp_path / "book.xlsx", known=["name", "users"])
    assert table.rows == [(4, ("Cairo", "40"))]


def test_a_stray_cell_in_the_far_corner_is_refused_before_it_fills_the_memory(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "name")
        sheet.write("BZ1000000", "oops")
    with pytest.raises(InputError, match="reaches to cell BZ1000000"):
        files.read(tmp_path / "book.xlsx")


def test_limits_and_missing_files_are_named(tmp_path):
    with pytest.raises(InputError, match="limit of 2"):
        files.read(b"a\nx\ny\nz\n", max_rows=2)
    with pytest.raises(InputError, match="cannot be read"):
        files.read(tmp_path / "absent.csv")
