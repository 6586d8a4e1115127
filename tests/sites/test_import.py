import io
from datetime import time

import openpyxl
import pytest

from core.errors import ForbiddenError, InputError, StaleError
from core.importers.sites import TEMPLATE
from core.services import sites
from tests.support.servers import on_both_stores


@pytest.fixture
def load(admin):
    """Imports the text, and returns every site as the workspace file would have it."""

    def run(content, answers=None):
        content = content.encode() if isinstance(content, str) else content
        sites.save_import(admin, sites.preview(admin, content, answers or {}))
        return {name: each.written() for name, each in admin.workspace.definitions().sites.items()}

    return run


def only(found, key):
    return {name: site.get(key) for name, site in found.items()}


@on_both_stores
def test_the_template_imports_and_a_second_import_changes_nothing(load, admin):
    found = load(TEMPLATE)
    assert found["Cairo"] == {
        "zone": "Africa/Cairo",
        "country": "EG",
        "region": "EMEA",
        "workweek": "Sun-Thu",
        "users": 40,
    }
    assert found["Head office"]["deadline"] == "08:00" and found["Head office"]["holidays"]
    assert found["Portland"]["zone"] == "America/Los_Angeles" and found["Portland"]["planned"]
    assert sites.save_import(admin, sites.preview(admin, TEMPLATE.encode(), {})) == []


def test_a_workbook_with_a_title_times_and_a_total(load):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in (
        ["Our offices"],
        [],
        ["OFFICE NAME", "TimeZone", "Deadline (local)", "# Users", "Notes"],
        ["Tokyo", "Tokyo Standard Time", time(8, 30), 1200.0, "new floor"],
        ["Total", None, None, 1200],
    ):
        book.active.append(row)
    book.save(file)
    (tokyo,) = load(file.getvalue()).values()
    assert (tokyo["zone"], tokyo["deadline"], tokyo["users"]) == ("Asia/Tokyo", "08:30", 1200)


def test_na_is_text(load):
    found = load("name,city,country,region\nNA,Windhoek,NA,NA\n")["NA"]
    assert (found["zone"], found["country"], found["region"]) == ("Africa/Windhoek", "NA", "NA")


@pytest.mark.parametrize(
    ("text", "users"),
    [("1,200", 1200), ("1.200", 1200), ("1\u00a0200", 1200), ("40.0", 40), ("0", 0), ("n/a", None)],
)
def test_user_counts(load, text, users):
    assert only(load(f'site;tz;users\nA;UTC;"{text}"\n'), "users") == {"A": users}


def test_a_place_stands_in_for_a_zone(load):
    found = load('office,city,country\nHQ,Pune,India\nWalldorf,,Germany\nLab,"Verl, Germany",\n')
    assert only(found, "zone") == {
        "HQ": "Asia/Kolkata",
        "Walldorf": "Europe/Berlin",
        "Lab": "Europe/Berlin",
    }


def test_a_windows_zone_does_not_bring_another_countrys_working_week(load):
    found = load("site,zone,country\nMuscat,Arabian Standard Time,\nB,Eastern Standard Time,CA\n")
    assert (found["Muscat"]["country"], found["Muscat"]["workweek"]) == ("OM", "Sun-Thu")
    assert found["B"]["zone"] == "America/Toronto"


def test_what_the_file_leaves_out_stays(load, define):
    define("""
        [sites]
        Cairo = { zone = "Africa/Cairo", users = 40, deadline = "08:00", workweek = "Mon-Sat" }
        Lima = { zone = "America/Lima", region = "LATAM" }
    """)
    found = load("site,users,deadline,region\ncairo,55,,latam\n")
    assert list(found) == ["Cairo", "Lima"]
    assert found["Cairo"] == {
        "zone": "Africa/Cairo",
        "country": "EG",
        "region": "LATAM",
        "workweek": "Mon-Sat",
        "deadline": "08:00",
        "users": 55,
    }


def test_defaults_follow_a_site_that_moves(load):
    load("site,zone,users\nHub,Africa/Cairo,9\n")
    assert load("site,zone\nHub,Europe/Lisbon\n")["Hub"] == {
        "zone": "Europe/Lisbon",
        "country": "PT",
        "region": "Europe",
        "workweek": "Mon-Fri",
        "users": 9,
    }


def test_every_error_is_reported_by_row_and_nothing_is_imported(load, workspace):
    with pytest.raises(InputError) as refusal:
        load(
            "name,zone,country,users,deadline,jobs\n"
            "Good,Europe/Rome,,,,\n"
            "\n"
            "Lyon,Europe/Parsi,,12.5,25:00,\n"
            ",UTC,,,,\n"
            "good,Europe/Oslo,,,,\n"
            "Mobile,,,,,\n"
            "Tinyville,,US,,,\n"
            "Oslo,Europe/Oslo,,,,nightly\n"
            "Big,UTC,,99999999,,\n"
        )
    wanted = [
        "Row 4 (Lyon): 'Europe/Parsi' is not a time zone. Did you mean 'Europe/Paris'?",
        "Row 4 (Lyon): deadline: '25:00' is not a time of day.",
        "Row 4 (Lyon): users: '12.5' is not a whole number",
        "Row 5: It has no name.",
        "Row 6 (Good): Row 2 has the same name.",
        "Row 7 (Mobile): It has no zone, city or country.",
        "Row 8 (Tinyville): United States has several zones.",
        "Row 9 (Oslo): jobs: There is no job 'nightly'.",
        "Row 10 (Big): users: It must be less",
    ]
    assert [p[: len(w)] for p, w in zip(refusal.value.problems, wanted, strict=True)] == wanted
    assert not workspace.definitions().sites


def test_a_doubt_is_asked_about_once_for_each_place(load, admin):
    file = b"site,zone,country\nAustin,CST,\nDepot,CST,\nA,EST,AU\nB,EST,AU\nC,MST,US\n"
    asked = {
        q.subject: (q.candidates[0], q.rows)
        for q in sites.preview(admin, file, {}).questions.values()
    }
    assert asked == {
        "CST": ("America/Chicago", [3]),
        "EST (Sydney)": ("Australia/Sydney", [4, 5]),
        "MST (Denver)": ("America/Denver", [6]),
    }
    answers = {"cst": "America/Chicago", "MST": "America/Denver", "EST": "America/New_York"}
    assert [problem.site for problem in sites.preview(admin, file, answers).problems] == ["A", "B"]
    found = load(file, answers | {"EST (Sydney)": "Australia/Brisbane"})
    assert only(found, "zone")["B"] == "Australia/Brisbane"
    assert load(file) == found


def test_a_zone_that_contradicts_a_stored_site_is_asked_about_until_it_is_taken(load):
    load("site,zone\nSydney,Australia/Sydney\n")
    file = "site,zone\nSydney,Europe/London\n"
    with pytest.raises(InputError, match="Australia/Sydney or Europe/London"):
        load(file)
    moved = load(file, {"Europe/London (Sydney)": "Europe/London"})
    assert moved["Sydney"]["zone"] == "Europe/London" and load(file) == moved


@pytest.mark.parametrize(
    "row",
    [
        "HK,Hong Kong,China,",
        "HK,Hong Kong,China,China Standard Time",
        "HK,Hong Kong,China,Asia/Hong_Kong",
        "Hong Kong,,China,HKT",
    ],
)
def test_a_territory_imported_twice_stays_itself(load, row):
    first, second = (load(f"site,city,country,zone\n{row}\n") for _ in range(2))
    assert first == second and list(only(first, "country").values()) == ["HK"]


def test_a_row_that_only_names_a_region_is_a_heading(admin):
    file = b"Office,Country,Users\nAPAC,,\nTokyo,Japan,4\nNorth America,,7\nBoston,USA,7\n"
    parsed = sites.preview(admin, file, {})
    assert (list(parsed.sites), parsed.problems) == (["Tokyo", "Boston"], [])
    assert parsed.headings == ["APAC", "North America"]
    assert [each.region for each in parsed.sites.values()] == parsed.headings


def test_a_row_is_corrected_or_left_out_and_a_guessed_week_is_known(admin):
    file = b"Office,Country,Workweek\nDurban,Zuid,Mon-Sat\nHong Kong,HK,\n* Opens in May,,\n"
    assert {each.row for each in sites.preview(admin, file, {}).problems} == {2, 4}
    parsed = sites.preview(admin, file, {}, corrections={2: {"country": "ZA"}, 4: None})
    assert not parsed.problems and parsed.sites["Durban"].zone == "Africa/Johannesburg"
    assert parsed.guessed_weeks == {"Hong Kong"}
    assert parsed.sites["Hong Kong"].workweek == frozenset(range(5))


@pytest.mark.parametrize(
    "text",
    ["M-F", "Weekdays", "Monday through Friday", "Mon. - Fri.", "Mondays to Thursdays & Fri"],
)
def test_working_weeks_as_people_write_them(load, text):
    assert only(load(f"city,week days\nCairo,{text}\n"), "workweek") == {"Cairo": "Mon-Fri"}


def test_control_characters_do_not_reach_a_name(load):
    assert list(load('site,zone\n"New\nYork\x00\u200b",America/New_York\n')) == ["New York"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("colour,size\nred,big\n", "No column names the sites. The file has: colour, size."),
        ("site,zone\n", "no sites under them"),
        ("site,zone\n" + "a,UTC\n" * 10_001, "limit of 10,000"),
    ],
    ids=["no names", "no rows", "too long"],
)
def test_a_file_that_cannot_be_used(load, text, cause):
    with pytest.raises(InputError, match=cause):
        load(text)


def test_the_limit_counts_the_sites_there_are(load, monkeypatch):
    load("site,zone\na,UTC\nb,UTC\n")
    monkeypatch.setattr("core.importers.sites.parse.MAX_SITES", 3)
    with pytest.raises(InputError, match="would make 4 sites"):
        load("site,zone\nb,UTC\nc,UTC\nd,UTC\n")


def test_only_an_admin_imports(super_user):
    with pytest.raises(ForbiddenError):
        sites.preview(super_user("Cairo"), TEMPLATE.encode(), {})


def test_the_commands(bynine, tmp_path):
    (tmp_path / "offices.csv").write_text("Office,TZ,Users\nLab,IST,12\n", encoding="utf-8")
    said = bynine("sites", "import", "offices.csv", status=2)
    assert "Row 2 (Lab)" in said and "Asia/Jerusalem" in said and "--answer" in said
    assert "1 added" in bynine("sites", "import", "offices.csv", "--answer", "IST=Asia/Kolkata")
    (listed,) = bynine("sites", "list", "--json")
    wanted = {
        "name": "Lab",
        "zone": "Asia/Kolkata",
        "workweek": "Mon-Fri",
        "deadline": "09:00",
        "users": 12,
    }
    assert listed.items() >= wanted.items()


@pytest.mark.parametrize(
    ("row", "zone", "country"),
    [
        ("Hong Kong,,China", "Asia/Hong_Kong", "HK"),
        ('"Hong Kong, China",,', "Asia/Hong_Kong", "HK"),
        ("Kowloon,,CN", "Asia/Hong_Kong", "HK"),
        ("Shanghai,,China", "Asia/Shanghai", "CN"),
        ("Gibraltar,,UK", "Europe/Gibraltar", "GI"),
        ("San Juan,PR,US", "America/Puerto_Rico", "PR"),
        ('"San Juan, PR, USA",,', "America/Puerto_Rico", "PR"),
        ("San Juan,TX,US", "America/Chicago", "US"),
        ("Cilaos,Réunion,France", "Indian/Reunion", "RE"),
        ("Curitiba,PR,Brazil", "America/Sao_Paulo", "BR"),
    ],
)
def test_a_territory_listed_under_its_state_keeps_its_zone_and_holidays(admin, row, zone, country):
    (site,) = sites.preview(admin, f"City,State,Country\n{row}\n".encode(), {}).sites.values()
    assert (site.zone, site.country) == (zone, country)


@pytest.mark.parametrize(
    ("row", "zones"),
    [
        ("San Juan,US", {"America/Puerto_Rico", "America/Chicago"}),
        ("Saint-Benoît,France", {"Indian/Reunion", "Europe/Paris"}),
    ],
)
def test_a_name_that_may_be_in_a_territory_gets_a_question(admin, row, zones):
    (question,) = sites.preview(admin, f"City,Country\n{row}\n".encode(), {}).questions.values()
    assert set(question.candidates) == zones


def test_an_import_does_not_undo_a_change_made_since_its_preview(load, admin):
    load("site,zone\nHub,UTC\n")
    parsed = sites.preview(admin, b"site,users\nHub,5\n", {})
    load("site,deadline\nHub,07:00\n")
    with pytest.raises(StaleError):
        sites.save_import(admin, parsed)


def test_a_file_that_is_not_utf8_needs_its_encoding(bynine, tmp_path):
    (tmp_path / "pl.csv").write_bytes("Office,Zone\nŁódź,Europe/Warsaw\n".encode("cp1250"))
    assert "as in --encoding cp1252" in bynine("sites", "import", "pl.csv", status=2)
    said = bynine("sites", "import", "pl.csv", "--encoding", "cp1250")
    assert "Łódź" in said and "--encoding" not in said
