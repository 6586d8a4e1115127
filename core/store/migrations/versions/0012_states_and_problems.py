"""One state for each table, and one list of problems in place of several records of them."""

import re
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_INSTANT = sa.DateTime(timezone=True)
_BROKEN = ("failed", "crashed")
_NOTICES = {"doctor": "check", "verify": "drift", "lost": "data_lost", "damaged": "data_lost"}


def upgrade() -> None:
    old = sa.MetaData()
    old.reflect(op.get_bind())
    found = _Problems(old.tables)
    op.drop_table("problem")
    found.save(*_create_problem_tables())
    _reshape_table_state()
    op.alter_column("source_activity", "read_at", new_column_name="first_read_at")
    op.add_column("source_activity", sa.Column("hidden_lag", sa.String(), nullable=True))
    # Until now, only datasets with a cursor were noted.
    op.add_column(
        "source_activity",
        sa.Column("has_cursor", sa.Boolean(), nullable=False, server_default=sa.false()),
    )
    op.execute("UPDATE source_activity SET has_cursor = (newest IS NOT NULL)")


def _create_problem_tables() -> tuple[sa.Table, sa.Table]:
    problem = op.create_table(
        "problem",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.String(20), nullable=False),
        *(sa.Column(name, sa.String(), nullable=False) for name in ("subject", "variant", "text")),
        sa.Column("public_text", sa.String(), nullable=True),
        sa.Column("can_pass", sa.Boolean(), nullable=False),
        *(sa.Column(name, _INSTANT, nullable=False) for name in ("opened_at", "seen_at")),
        *(sa.Column(name, _INSTANT, nullable=True) for name in ("closed_at", "alerted_at")),
        sa.Column("run_id", sa.Integer(), nullable=True),
        sa.Column("job", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_problem")),
        sqlite_autoincrement=True,
    )
    is_open = sa.text("closed_at IS NULL")
    op.create_index(
        "one_open_problem",
        "problem",
        ["kind", "subject", "variant"],
        unique=True,
        sqlite_where=is_open,
        postgresql_where=is_open,
    )
    op.create_index("ix_problem_closed_at", "problem", ["closed_at"])
    link = op.create_table(
        "table_problem",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("problem_id", sa.Integer(), nullable=False),
        sa.Column("is_skipped", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("name", "problem_id", name=op.f("pk_table_problem")),
        sa.ForeignKeyConstraint(
            ["problem_id"],
            ["problem.id"],
            name=op.f("fk_table_problem_problem_id"),
            ondelete="CASCADE",
        ),
    )
    op.create_index("ix_table_problem_problem_id", "table_problem", ["problem_id"])
    return problem, link


def _reshape_table_state() -> None:
    op.alter_column("table_state", "step", new_column_name="name")
    op.drop_column("table_state", "held_back")
    op.add_column("table_state", sa.Column("step", sa.String(), nullable=False, server_default=""))
    op.add_column("table_state", sa.Column("rows", sa.BigInteger(), nullable=True))
    op.add_column("table_state", sa.Column("evidence", sa.String(), nullable=True))
    op.add_column("table_state", sa.Column("quiet_since", _INSTANT, nullable=True))
    op.add_column("table_state", sa.Column("columns", sa.JSON(), nullable=True))
    state = sa.table("table_state", *map(sa.column, ("name", "step", "run_id", "rows", "evidence")))
    step = sa.table(
        "step_run", sa.column("run_id"), sa.column("step"), sa.column("details", sa.JSON)
    )
    op.execute(state.update().values(step=state.c.name))
    is_last = (step.c.run_id == state.c.run_id) & (step.c.step == state.c.name)
    last = sa.select(state.c.name, step.c.details).join_from(state, step, is_last)
    for name, details in op.get_bind().execute(last).all():
        facts = {"rows": details.get("table_rows"), "evidence": details.get("proofs", {}).get(name)}
        op.execute(state.update().where(state.c.name == name).values(facts))


class _Problems:
    """What the earlier records say is wrong."""

    def __init__(self, tables: Any) -> None:
        self._tables = tables
        self._rows: dict[tuple[str, str, str], dict[str, Any]] = {}
        self._links: dict[tuple[str, str, str], dict[str, bool]] = defaultdict(dict)
        entries = self._all(sa.select(tables["definition"]))
        self._steps = [each.name for each in entries if each.section == "steps"]
        self._outside_jobs = [
            each.name for each in entries if each.section == "jobs" and each.body.get("external")
        ]
        self._states = {each.step: each for each in self._all(sa.select(tables["table_state"]))}
        self._notices()
        self._held_back()
        self._lost()
        self._failed_steps()
        self._failed_outside_jobs()
        self._waiting_packages()

    def save(self, problem: sa.Table, link: sa.Table) -> None:
        for key, row in self._rows.items():
            added = op.get_bind().execute(problem.insert().values(row).returning(problem.c.id))
            id = added.scalar_one()
            for name, is_skipped in self._links[key].items():
                op.execute(link.insert().values(name=name, problem_id=id, is_skipped=is_skipped))

    def _add(
        self, kind: str, subject: str, text: str, at: datetime, variant: str = "", **more: Any
    ) -> dict[str, bool]:
        """Returns the problem's tables, to be filled. Its alert has been sent, if one was due."""
        key = (kind, subject, variant)
        names = {"kind": kind, "subject": subject, "variant": variant}
        times = dict.fromkeys(("opened_at", "seen_at", "alerted_at"), at)
        self._rows.setdefault(key, names | times | {"text": text, "can_pass": False} | more)
        return self._links[key]

    def _all(self, query: Any) -> list[Any]:
        return list(op.get_bind().execute(query))

    def _notices(self) -> None:
        for each in self._all(sa.select(self._tables["problem"])):
            checker, _, subject = each.key.partition(" ")
            text, variant = each.text.removeprefix(f"The check '{subject}' failed. "), ""
            if checker == "lost":  # "lost past TABLE" or "lost files TABLE RUN"
                subject, variant = subject.split()[1], each.key
            kind = _NOTICES.get(checker, "check")
            self._add(kind, subject, text, each.found_at, variant, run_id=each.run_id)

    def _held_back(self) -> None:
        for name, state in self._states.items():
            if (text := state.held_back) and name in self._steps:
                source = re.match(r"The (?:source|dataset) '(.+?)' (is a replica)?", text)
                kind = "set_aside" if not source else "replica" if source[2] else "stale"
                more = {"public_text": text, "run_id": state.run_id, "can_pass": bool(source)}
                subject = source[1] if source else name
                self._add(kind, subject, text, state.finished_at, **more)[name] = False

    def _lost(self) -> None:
        table, jobs = self._tables["warehouse_table"], self._tables["job_state"]
        lost = {each.name for each in self._all(sa.select(table).where(table.c.is_lost))}
        at = op.get_bind().scalar(sa.select(sa.func.max(jobs.c.lost_at))) or datetime.now(UTC)
        text = "The warehouse has lost tables. Run the jobs that build them."
        for name in self._steps:
            if name.lower() in lost:
                self._add("lost", "warehouse", text, at, can_pass=True)[name] = False

    def _failed_steps(self) -> None:
        step, run = self._tables["step_run"], self._tables["run"]
        ended = sa.select(step, run.c.job).join_from(step, run).where(run.c.kind == "job")
        failed = ended.where(step.c.status.in_(_BROKEN)).order_by(step.c.finished_at.desc())
        left_out = ended.where(step.c.status == "skipped", step.c.reused_from.is_(None))
        blamed = set()
        for name in self._steps:
            for last in self._all(failed.where(step.c.step == name).limit(1)):
                if self._is_built_since(name, last.finished_at):
                    continue
                more = {"run_id": last.run_id, "job": last.job}
                tables = self._add("failed", name, last.error or "", last.finished_at, **more)
                tables[name] = False
                if last.run_id not in blamed:
                    blamed.add(last.run_id)
                    for each in self._all(left_out.where(step.c.run_id == last.run_id)):
                        is_built = self._is_built_since(each.step, last.finished_at)
                        if each.step in self._steps and not is_built:
                            tables[each.step] = True

    def _is_built_since(self, name: str, at: datetime) -> bool:
        return name in self._states and self._states[name].finished_at >= at

    def _failed_outside_jobs(self) -> None:
        run = self._tables["run"]
        newest = sa.select(run).where(run.c.kind == "outside").order_by(run.c.finished_at.desc())
        for job in self._outside_jobs:
            for last in self._all(newest.where(run.c.job == job).limit(1)):
                if last.status in _BROKEN:
                    more = {"run_id": last.id, "job": job}
                    self._add("job_failed", job, last.error or "", last.finished_at, **more)

    def _waiting_packages(self) -> None:
        package = self._tables["package"]
        waiting = sa.select(package).where(package.c.waiting_since.is_not(None))
        for each in self._all(waiting.order_by(package.c.id)):
            text = f"Packages of {each.step} are waiting for slice {each.slice}. {each.error or ''}"
            more = {"run_id": each.run_id, "can_pass": True}
            tables = self._add(
                "waiting", each.slice, text.strip(), each.waiting_since, each.step, **more
            )
            tables[each.step] = False
