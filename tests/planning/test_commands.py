from datetime import date

from core.services import shortfalls
from tests.support.classic import CLASSIC


def test_coverage_on_a_date_is_in_each_sites_offset_and_says_what_is_accepted(
    define, admin, bynine
):
    define(CLASSIC + 'Cairo = { zone = "Africa/Cairo" }')
    day = date(2025, 3, 14)
    shortfalls.accept(
        admin, "Delhi", day, owner="BI", reason="Small office", until=date(2025, 12, 31)
    )
    sites = {row["site"]: row for row in bynine("coverage", "--on", "14 March 2025", "--json")}
    delhi = sites["Delhi"]
    assert delhi.pop("accepted")["owner"] == "BI"
    assert delhi == {
        "site": "Delhi",
        "status": "partial",
        "schedule": "asia-australia",
        "ready_at": "2025-03-14T02:30:00+05:30",
        "data_through": "2025-03-13T21:30:00+05:30",
        "shortfall_minutes": 150,
        "zone": "Asia/Kolkata",
        "planned": False,
    }
    assert (sites["Cairo"]["status"], sites["Dhaka"]["accepted"]) == ("day_off", None)
    # From 12 to 30 March, and from 27 October: the summer's shortfall is larger than was accepted.
    assert "365 (85 accepted)" in bynine("coverage", "--year", 2025)


def test_an_adopted_plan_is_what_coverage_then_reports(define, bynine, tmp_path):
    define(CLASSIC)
    found = bynine("plan", "--year", 2025, "--starts", 4, "--zone", "utc", "--adopt", "--json")
    assert (found["full_days"], found["site_days"], found["optimal"]) == (7748, 8030, True)
    assert [each["zone"] for each in found["schedules"]] == ["UTC"] * 4
    year = bynine("coverage", "--year", 2025, "--xlsx", "report.xlsx", "--json")
    assert year["full_days"] == sum(site["full_days"] for site in year["sites"]) == 7748
    assert (tmp_path / "report.xlsx").exists()


def test_plan_changes_nothing_unless_asked(define, workspace, bynine):
    before = define(CLASSIC)
    options = ["--budget", "3h", "--margin", "30m", "--overlap", "--keep", "americas"]
    said = bynine("plan", "--year", 2025, *options, "--quiet", "12:00-13:00 UTC")
    assert "8,030 mornings are full with 30 min to spare." in said
    assert "08:00 Europe/London" in said
    assert workspace.definitions() is before


def test_admit_answers_with_its_exit_status(define, bynine):
    define(CLASSIC)
    assert "Admitted." in bynine("admit", "--runtime", "5h")
    verdict = bynine("admit", "--runtime", "6h", "--year", 2025, "--json", status=1)
    assert verdict["admitted"] is False
    assert {each["site"]: each["days_lost"] for each in verdict["sites"]}["New York"] == 28


def test_schedules_gives_the_reason_for_each_day(define, bynine, tmp_path):
    define("""
        schedules.asia = { at = "16:00", zone = "Europe/London", days = "Mon-Fri" }
        sites.Tokyo.zone = "Asia/Tokyo"
    """)
    said = bynine("schedules", "--year", 2025, "--ical", "plan.ics")
    assert "Sunday     52 weeks  DOES NOT RUN, but is needed for Monday in Tokyo" in said
    assert (tmp_path / "plan.ics").read_bytes().count(b"BEGIN:VEVENT") == 261


def test_bad_input_is_refused(define, bynine):
    define('sites.Tokyo.zone = "Asia/Tokyo"')
    assert "no plan yet" in bynine("coverage", status=2)
    assert "not both" in bynine("coverage", "--on", "today", "--year", 2025, status=2)
    assert "not a duration" in bynine("plan", "--budget", "5", status=2)
