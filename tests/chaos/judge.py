"""The verdict on a trial, from what the callers saw, what was executed, and what the database holds."""

import json
from collections import Counter, defaultdict
from functools import cache
from typing import NamedTuple, get_args

from agent_core import RunStatus
from agent_workers import Client
from agent_workers.views import UsageBy
from tests.chaos import workload

_TEXTS = {
    "aw_runs": ("state", "tenant"),
    "aw_sessions": ("session", "tenant"),
    "aw_sessions_runs": ("response", "tenant"),
    "aw_memos": ("content", "(select tenant from aw_runs where id = aw_memos.run)"),
    "aw_signals": ("value", "tenant"),
    "aw_journal_entries": (
        "concat(records, events)",
        "(select tenant from aw_runs where id = aw_journal_entries.root)",
    ),
}
"""For each table that holds text: that text, and whose it should be."""
_BILLED = ("runs", "input_tokens", "output_tokens", "cost")


class Execution(NamedTuple):
    """One call of a model, a tool or a tool's step, as `agents.py` logs it."""

    kind: str
    name: str
    attempt: int
    marks: list[str]
    """The tenants whose text it was given."""
    tokens: list[int] | None
    """The input and output that a model counted."""
    run: int
    effect: int
    claim: int
    claimed_at: float


class Entry(NamedTuple):
    run: int
    effect: int | None
    attempt: int
    kind: str
    status: str
    name: str
    finished_at: float


class Judge:
    def __init__(self, cluster, waves):
        self._cluster, self._waves = cluster, waves
        self._losses = [wave.loss for wave in waves if wave.loss]
        lines = (cluster.folder / "executions.log").read_text().splitlines()
        self._executions = [Execution(**json.loads(line)) for line in lines]

        # A call whose claim a failover lost may be made again, even if it is `at_most_once`. No other is excused.
        self._known, self._forgotten = defaultdict(list), []
        for each in self._executions:
            is_forgotten = any(loss.took_the_claim_of(each) for loss in self._losses)
            (self._forgotten if is_forgotten else self._known[each.name.split(".")[0]]).append(each)

        self._entries = defaultdict(list)
        journal = """
            select tenant || '-' || run_id, run, effect, attempt, kind, entry.status, name, finished_at
            from aw_journal_entries entry join aw_runs on id = entry.root
        """
        for name, *entry in cluster.execute(journal):
            self._entries[name].append(Entry(*entry))

        replies = """
            select run, effect, started_at, tenant, root.id
            from aw_journal_entries entry join aw_runs root on root.id = entry.root
            where kind = 'model' and entry.status = 'completed'
        """
        counted = {(each.run, each.effect, each.claimed_at): each.tokens for each in self._executions if each.tokens}
        self._committed = defaultdict(list)
        """For each tenant, the top-level run of each committed request, with the tokens that the model counted."""
        for *claim, tenant, root in cluster.execute(replies):
            self._committed[tenant].append((root, *counted[tuple(claim)]))

    def violations(self):
        found = [*self._leaks_into_calls(), *self._leaks_into_tables()]
        urls = {"database_url": self._cluster.postgres.url, "redis_url": self._cluster.fleet.redis_url}
        for tenant in (*workload.TENANTS, workload.CAPPED):
            with Client(tenant=tenant, **urls) as client:
                found += [f"{tenant}: {fault}" for fault in _faults_in_bill(client, self._committed[tenant])]
                read_session = cache(client.get_session)
                for wave in self._waves:
                    for caller in (each for each in wave.callers if each.tenant == tenant):
                        faults = self._faults_of(caller, wave.loss, read_session)
                        found += [f"{caller.name} ({caller.plan}): {fault}" for fault in faults]
        return found

    def totals(self):
        callers = [caller for wave in self._waves for caller in wave.callers]
        known = [each for caller in callers for each in self._known[caller.name]]
        calls = Counter((each.kind, each.name) for each in known if each.kind not in ("flaky", "entry"))
        kinds = Counter(entry.kind for caller in callers for entry in self._entries[caller.name])
        return {
            "runs": len(callers),
            "steps": sum(len(self._entries[caller.name]) for caller in callers),
            "model and tool calls": len(known) + len(self._forgotten),
            "repeats of work in flight": calls.total() - len(calls),
            "model requests counted": sum(each.kind == "model" for each in self._executions),
            "of those committed and billed": sum(map(len, self._committed.values())),
            "at_most_once calls": sum(kind == "pay" for kind, _ in calls),
            "tools' steps": kinds["step"],
            "sleeps": kinds["sleep"],
            "waits for signals": kinds["signal"],
            "waits for children": kinds["child"],
            "corrections": sum(caller.correction_is == "accepted" for caller in callers),
            "content resets": sum(caller.resets for caller in callers),
            "commits lost in failovers": sum(loss.commits for loss in self._losses),
            "of those in runs that survived": sum(loss.commits_of_surviving_runs for loss in self._losses),
            "runs lost and submitted again": sum(len(loss.runs) for loss in self._losses),
            "calls whose claim was lost": len(self._forgotten),
            "of those at_most_once": sum(each.kind == "pay" for each in self._forgotten),
        }

    def _leaks_into_calls(self):
        tenants = defaultdict(set)
        for key, tenant in self._cluster.execute("select id, tenant from aw_runs"):
            tenants[key].add(tenant)
        for loss in self._losses:
            for key, tenant in loss.tenants.items():
                tenants[key].add(tenant)
        yield from (f"run key {key} was given to both tenants" for key, given in tenants.items() if len(given) > 1)
        for each in self._executions:
            if len(each.marks) != 1 or each.marks[0] not in tenants[each.run]:
                yield f"LEAK: a {each.kind} call for {sorted(tenants[each.run])} was given text of {each.marks}"

    def _leaks_into_tables(self):
        for table, (text, owner) in _TEXTS.items():
            for tenant in workload.TENANTS:
                foreign = f"select count(*) from {table} where strpos({text}, %s) > 0 and {owner} <> %s"
                if rows := self._cluster.column(foreign, f"{tenant}-", tenant)[0]:
                    yield f"LEAK: {rows} rows of another tenant in {table} hold text of {tenant}"

    def _faults_of(self, caller, loss, read_session):
        known, entries = self._known[caller.name], self._entries[caller.name]
        executions = [(each.kind, each.name, each.attempt) for each in known]
        yield from workload.faults_in(executions, entries)
        yield from _repeats_in(known, entries)
        if caller.marks - {caller.tenant}:
            yield f"LEAK: its stream held text of {sorted(caller.marks)}"
        if caller.resubmits > (loss is not None and (caller.tenant, caller.run_id) in loss.runs):
            yield "went missing, though the surviving database held it"
        if caller.response is None or caller.response.status is not RunStatus.completed:
            yield f"did not complete: {caller.error or (caller.response and caller.response.status)!r}"
            return

        answer = caller.response.content
        is_due = caller.correction_is == "accepted" or (
            caller.correction_is == "unsure" and caller.correction in answer
        )
        corrections = [caller.correction] * is_due
        yield from workload.faults_in_answer(caller.name, caller.plan, answer, executions, entries, corrections)
        if caller.text != answer:
            yield f"its reader ended with {caller.text!r}, not {answer!r}"
        session = read_session(caller.response.session_id)
        runs = session.memory["runs"] if session else []
        if [run["content"] for run in runs if run["run_id"] == caller.run_id] != [answer]:
            yield "its session doesn't hold it exactly once"
            return
        counted = [name for name in session.state.get("counted", ()) if name.startswith(f"{caller.name}.")]
        if counted != workload.counts(caller.name, caller.plan):
            yield f"its session's state holds {counted}"


def _faults_in_bill(client, committed):
    """However the bill is divided, it must add up to what the model counted for the committed requests."""
    roots, read, written = zip(*committed, strict=True) if committed else ((), (), ())
    dollars = (sum(read) + sum(written)) * workload.DOLLARS_A_TOKEN
    counted = [len(set(roots)), sum(read), sum(written), round(dollars, 6)]
    for by in get_args(UsageBy):
        rows = client.usage(by=by)
        billed = [round(sum(getattr(row, name) for row in rows), 6) for name in _BILLED]
        if billed != counted:
            yield f"by {by}, its {', '.join(_BILLED)} are {billed}, but the model counted {counted}"


def _repeats_in(executions, entries):
    """Each call needs a claim of its own, and no claim may follow the one that was committed."""
    stored_at = {entry.name: entry.finished_at for entry in entries if entry.kind == "step"}
    for each in executions:
        if each.kind == "step" and each.claimed_at > stored_at.get(each.name, each.claimed_at):
            yield f"step {each.name} ran under a claim that followed its commit"
    calls = [each for each in executions if each.kind != "step"]
    committed = {(entry.run, entry.effect): entry.attempt for entry in entries}
    for (run, effect, claim), times in Counter((each.run, each.effect, each.claim) for each in calls).items():
        if times > 1:
            yield f"effect {effect} was performed {times} times under claim {claim}"
        if claim > committed.get((run, effect), claim):
            yield f"effect {effect} was performed under claim {claim}, after its commit"
