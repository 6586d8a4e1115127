"""Every value arrives exactly, or the file is refused with the cause."""

from datetime import date, datetime
from decimal import Decimal as D

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.errors import InputError
from tests.support.clock import at
from tests.support.inbox import book


def column(*values):
    return "n;x\n" + "".join(f"{n};{value}\n" for n, value in enumerate(values))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (["1", "-20", ""], [1, -20, None]),
        (["10001", "02134"], ["10001", "02134"]),
        (["4111111111111111111111"], ["4111111111111111111111"]),
        (["+441234567890"], ["+441234567890"]),
        (["192.168.100.200"], ["192.168.100.200"]),
        (["1001", "1002", "12E3"], ["1001", "1002", "12E3"]),
        (["NA", "NULL"], ["NA", "NULL"]),
        (["0.1", "12345678901234567.89"], [D("0.1"), D("12345678901234567.89")]),
        (["1,234", "1,234.5", "12,34,567.5"], [1234, D("1234.5"), D("1234567.5")]),
        (["1.234", "12,5", "1\u00a0000,25"], [1234, D("12.5"), D("1000.25")]),
        (["(7.25)", "7.25-", "−7.25", "1.5e-3"], [D("-7.25")] * 3 + [D("0.0015")]),
        (["TRUE", "false"], [True, False]),
        (["03/04/2025", "25/04/2025"], [date(2025, 4, 3), date(2025, 4, 25)]),
        (["3/4/2025", "4/25/25"], [date(2025, 3, 4), date(2025, 4, 25)]),
        (["01/01/2025", "3 Apr 2025"], [date(2025, 1, 1), date(2025, 4, 3)]),
        (["3-OCT-25", "August 3, 2025"], [date(2025, 10, 3), date(2025, 8, 3)]),
        (["4/25/2025 12:05 AM", "2025-04-25"], [at("2025-04-25T00:05Z"), at("2025-04-25T00:00Z")]),
        (["2025-04-25 10:00:00.5000000 +0530"], [at("2025-04-25T04:30:00.5Z")]),
    ],
)
def test_values_as_people_write_them(read, written, meant):
    assert read(column(*written))["x"] == meant


@pytest.mark.parametrize(
    ("written", "said", "option", "meant"),
    [
        (["03/04/2025"], 'dates = "day-first"', {"dates": "day-first"}, [date(2025, 4, 3)]),
        (["03/04/2025"], "Row 2, column 'x'", {"dates": "month-first"}, [date(2025, 3, 4)]),
        (["1.234"], 'decimal = ","', {"decimal": ","}, [1234]),
        (["1,234"], 'decimal = "."', {"decimal": ","}, [D("1.234")]),
        (["1.5", "n/a", "2.5"], "row 3 has 'n/a'", {"nulls": ["n/a"]}, [1.5, None, 2.5]),
        (["1.5", "1.5.1", "2.5"], 'x = "text"', {"types": {"X": "text"}}, ["1.5", "1.5.1", "2.5"]),
        (["007.5", "1.5", "2.5"], "row 2", {"types": {"x": "number"}}, [7.5, 1.5, 2.5]),
        (["1.5e-30"], 'x = "float"', {"types": {"x": "float"}}, [1.5e-30]),
    ],
)
def test_doubt_is_refused_with_the_option_that_settles_it(read, written, said, option, meant):
    with pytest.raises(InputError, match=said):
        read(column(*written))
    assert read(column(*written), **option)["x"] == meant


@pytest.mark.parametrize(
    ("written", "options"),
    [
        (["25/03/2025", "26/03/2025", "03/25/2025"], {}),
        (["25/03/2025", "03/25/2025"], {}),
        (["03/25/2025"], {"dates": "day-first"}),
        (["12.5"], {"decimal": ","}),
        (["2025-03-09T10:00:00.123456789Z"], {}),
        (["2025-03-09 10:00"], {"types": {"x": "date"}}),
    ],
)
def test_values_that_contradict_each_other_or_the_step_are_refused(read, written, options):
    with pytest.raises(InputError, match="Column 'x'"):
        read(column(*written), **options)


def test_one_column_settles_the_order_for_the_file(read):
    assert read("a,b\n25/03/2025,03/04/2025\n")["b"] == [date(2025, 4, 3)]


def test_between_commas_a_point_is_a_decimal_point_but_a_comma_is_in_doubt(read):
    assert read("a,b\n1,1.234\n")["b"] == [D("1.234")]
    with pytest.raises(InputError, match="decimal"):
        read('a,b\n1,"1,234"\n')


@given(
    st.lists(st.dates(date(1950, 1, 1), date(2049, 1, 1)), min_size=1, max_size=4), st.booleans()
)
def test_days_and_months_are_never_swapped(read, days, day_first):
    try:
        found = read(column(*(d.strftime("%d/%m/%Y" if day_first else "%m/%d/%Y") for d in days)))
    except InputError:
        assert all(day.day <= 12 for day in days)
    else:
        assert found["x"] == days


def test_times_with_no_offset_are_in_the_steps_zone(read):
    written = column("2018-10-28 01:30", "2018-12-01 09:00", "2018-07-01T09:00Z")
    assert read(written, zone="Europe/London")["x"] == [
        at("2018-10-28T00:30Z"),
        at("2018-12-01T09:00Z"),
        at("2018-07-01T09:00Z"),
    ]


def test_a_workbooks_own_numbers_and_dates_are_never_in_doubt(read):
    rows = [["Ledger"], [], ["Code", "Rate", "At"], ["007", 1.234, datetime(2025, 4, 3, 9, 30)]]
    meant = {"code": ["007"], "rate": [D("1.234")], "at": [at("2025-04-03T09:30Z")]}
    assert read(book(rows)) == read(book(rows), decimal=",") == meant


def test_a_workbook_of_several_sheets_needs_one_named(read):
    two = book([["a", "b"], [1, 2]], [["c", "d"], [3, 4]])
    with pytest.raises(InputError, match="'Sheet1', 'Sheet2'"):
        read(two)
    assert read(two, sheet="sheet2") == {"c": [3], "d": [4]}
    assert read(book([["Read me"]], [["c", "d"], [3, 4]])) == {"c": [3], "d": [4]}


def test_a_first_column_may_have_no_name(read):
    assert read(",a,b\nx,y,z\n") == {"column_1": ["x"], "a": ["y"], "b": ["z"]}


def test_parquet_keeps_its_types(read):
    table = pa.table({"Code": ["007"], "N": pa.array([7], pa.int8()), "At": [datetime(2025, 7, 1)]})
    found = read(lambda path: pq.write_table(table, path), zone="Asia/Tokyo")
    assert found == {"code": ["007"], "n": [7], "at": [at("2025-06-30T15:00Z")]}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "empty"),
        (b"PAR1 cut short", "damaged"),
        (b"PK\x03\x04 cut short", "damaged"),
        (bytes(range(256)) * 9, "not text"),
        ("a,b\n1,x\0\n", "NUL"),
        ("1,2.5\n2,3.5\n", "Row 1 should name the columns"),
        ("a,b,c\n1,2,3\n4,5\n", "Row 3 has only 2 of the 3"),
        ("a,b\n1,2\n3,Smith, Ann\n", "Row 3 has 'Ann' beyond"),
        ('a,b\n1,"x\n2,y\n', "Row 2 has a quote"),
        ("a,A\n1,2\n", "2 columns 'a'"),
        ("a,b\nx,1\nTotal,1\n", "footer_rows = 1"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(read, content, said):
    with pytest.raises(InputError, match=said):
        read(content)


def test_header_and_footer_can_be_named(read):
    text = "made,2025-01-02\nname,2025-01-01\nx,1\nTotal,1\nEnd\n"
    assert read(text, header_row=2, footer_rows=2) == {"name": ["x"], "2025_01_01": [1]}


BIG = 'Ledger\n\nid,"code",note\n' + "".join(f"{n},{n % 90 + 10}, a{n} \n" for n in range(200_000))


@pytest.mark.parametrize(
    ("ending", "last"),
    [
        ("\n,,\n1,07,e\u0301\n", ("07", "é")),
        ('  \n1,2.5,"two\nlines"\n', (D("2.5"), "two\nlines")),
    ],
)
def test_the_last_row_of_a_big_file_can_change_a_columns_type(read, ending, last):
    found = read(BIG + ending)
    assert found["id"] == [*range(200_000), 1] and found["note"][0] == "a0"
    assert (found["code"][-1], found["note"][-1]) == last


def test_the_last_row_of_a_big_file_can_spell_its_date_in_another_way(read):
    iso = "id,due\n" + "1,2025-03-09\n" * 200_000
    assert set(read(iso + "2,13/04/2025\n")["due"]) == {date(2025, 3, 9), date(2025, 4, 13)}
    with pytest.raises(InputError, match="could have the day or the month first"):
        read(iso + "2,03/04/2025\n")


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        (b"1,2\n", "Row 200004 has only"),
        (b'1,2,"cut', "Row 200004 has a quote"),
        (b'1,2,"stray\n3,4,"swallowed"\n', "Row 200004 has a quote"),
        (b"\n1.234,2,x\n1,n/a,x\nTotal,,\n", "Row 200007 looks like a total"),
        (b"1,2,caf\xe9\n", "give the step its encoding"),
    ],
)
def test_damage_at_the_end_of_a_big_file_is_found(read, ending, said):
    with pytest.raises(InputError, match=said):
        read(BIG.encode() + ending)
