"""A plan's answer for each proposal, in the order of the input."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from restow.fleet.estimators import Estimators
from restow.fleet.overlay import Overlay
from restow.fleet.planning import Outcome, plan
from restow.fleet.proposals import Proposer
from restow.fleet.source import Source
from restow.fleet.survey import reads_room
from restow.model.errors import InputError, Report, refuse
from restow.model.manifests import Manifest
from restow.model.meta import Key
from restow.model.state import Shares
from restow.model.text import quoted
from restow.placement.decision import PLACED
from restow.placement.fleet import Fleet
from restow.placement.target import Reason


class Forecast(NamedTuple):
    key: Key
    reason: Reason
    shares: Shares
    target: Shares
    remark: str = ""
    unreadable: bool = False


class Plan(NamedTuple):
    forecasts: list[Forecast]
    warnings: list[str]
    by_summary: list[str]
    """The eligible clusters for which no estimate was to be had."""


async def forecast(
    manifests: Sequence[Manifest],
    source: Source,
    estimators: Estimators,
    now: float,
    *,
    namespace: str = "default",
    without: Collection[str] = (),
    independent: bool = False,
    preemption: bool | None = None,
    bad: Report = refuse,
) -> Plan:
    """With no manifests, for all that `without` holds. `bad` hears of what has no forecast."""
    fleet = source.fleet
    if unknown := [name for name in without if name not in fleet.index]:
        raise InputError(f"without: there is no cluster {quoted(unknown[0])}")
    fleet = Fleet(one for one in fleet.clusters if one.name not in without) if without else fleet
    gate = bool(source.preemption if preemption is None else preemption)
    proposer = Proposer(Overlay(source, manifests, namespace, gate, bad), bad)
    proposals = await (proposer.proposals() if manifests else proposer.holding(without))
    cases = [one.case for one in proposals if not isinstance(one.case, InputError)]
    outcomes = plan(cases, fleet, source.ledger, estimators, now, independent=independent)
    forecasts, by_summary = [], fleet.named(())
    for key, case, note in proposals:
        if isinstance(case, InputError):
            forecasts.append(Forecast(key, Reason.SCHEDULER_ERROR, {}, {}, str(case), True))
            continue
        forecasts.append(_told(outcome := await anext(outcomes), note))
        if (eligibility := outcome.decision.eligibility) and reads_room(case):
            answers, rows = outcome.survey.answers(case), eligibility.eligible
            by_summary |= rows & ~answers.answered if answers else rows
    await outcomes.aclose()
    return Plan(forecasts, proposer.warnings, fleet.names_of(by_summary.nonzero()[0]))


def _told(outcome: Outcome, note: str) -> Forecast:
    binding, decision, fleet = outcome.case.binding, outcome.decision, outcome.survey.fleet
    reason, remarks = decision.reason, [note, *(event.message for event in decision.events)]
    if binding.spec.suspension.scheduling:
        remarks.append("Its scheduling is suspended.")
        reason = reason if binding.spec.clusters else Reason.UNSCHEDULABLE
    elif binding.spec.placement is None:
        remarks.append("It follows the workloads that depend on it.")
    elif decision.message != PLACED and (reason is not Reason.SUCCESS or not decision.events):
        remarks.append(decision.message)
    if (answers := outcome.survey.answers(outcome.case)) and answers.failures:
        cluster, why = min(answers.failures.items())
        remarks.append(f"There is no estimate from {cluster}: {why}.")
    target = {name: n for name, n in sorted(decision.target.items()) if name in fleet.index}
    return Forecast(binding.key, reason, binding.shares, target, " ".join(filter(None, remarks)))
