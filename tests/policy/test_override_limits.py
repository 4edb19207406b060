"""No override holds up a service, and one that asks for too much work is refused."""

import asyncio
import json
import time

import pytest

from restow.hub import overrides as service
from restow.model.cluster import Cluster
from restow.model.errors import InputError
from restow.model.policy import OverridePolicy, Policy
from restow.model.view import convert
from restow.policy.overrides.apply import apply_rules, rules_for, selecting
from restow.policy.overrides.budget import WorkLimit
from restow.policy.reading import read_policy
from restow.policy.selection import Selectable
from restow.runtime.queue import StaleError
from tests.policy.builders import BY_NAME, DEPLOYMENT, deployment, policy_tree
from tests.policy.test_embedded_documents import config_map, edited, field_edits
from tests.policy.test_overrides import M1, overridden, overriding


def routes(count):
    """About 60 bytes and 7 values for each."""
    route = "- path: /shop/articles/{0}\n  backend: pool-{0}\n  timeout: 5s\n"
    return "routes:\n" + "".join(map(route.format, range(count)))


def timeouts(count):
    return field_edits(*(("replace", f"/routes/{n}/timeout", "long") for n in range(count)))


def steps(tree, *policies):
    apply_rules(json.dumps(tree).encode(), rules_for(policies, M1), budget := WorkLimit())
    return budget.done


def test_a_document_is_parsed_once_for_all_its_overrides_and_members():
    tree = config_map(routes(1000) + "# once\n")
    policies = [overriding(f"p{n}", fieldOverrider=timeouts(5)) for n in range(4)]

    assert 7000 < steps(tree, *policies) < 9000
    assert steps(tree, overriding(fieldOverrider=timeouts(1))) < 1500


def alias_bomb(levels, line="l{n}: &l{n} [{aliases}]\n"):
    lines = (line.format(n=n, aliases=", ".join([f"*l{n - 1}"] * 9)) for n in range(1, levels))
    return "l0: &l0 {a: 1}\n" + "".join(lines)


def test_aliases_cost_nothing_until_one_has_to_be_written_out():
    text = alias_bomb(30)

    assert edited(text, ("add", "/new", 1)) == text + "new: 1\n"


@pytest.mark.parametrize(
    ("text", "path", "cause"),
    [
        (alias_bomb(30), "/l29/0/0", "more than 500,000 values"),
        (alias_bomb(30, "l{n}: &l{n} {{<<: [{aliases}]}}\n"), "/l29/a", "more than 500,000 values"),
        (f"a: &a {'x' * 500_000}\nb: [{'*a, ' * 1000}]", "/a", "more than 3,145,728 characters"),
        ("".join(f"%TAG !t{n}! x\n" for n in range(50_000)) + "---\na: 1", "/a", "%TAG directives"),
    ],
    ids=["aliases", "merges", "a long alias", "directives"],
)
def test_a_document_that_asks_for_too_much_work_is_refused(text, path, cause):
    with pytest.raises(InputError, match=f"OverridePolicy shop/it: .*{cause}"):
        edited(text, ("replace", path, 2))


def test_overriders_cannot_multiply_a_resource():
    tree = deployment(containers=[{"name": "app", "image": "web"}] * 2000)
    words = {"containerName": "app", "operator": "add", "value": ["x" * 500_000]}
    image = {"component": "Repository", "operator": "add", "value": "x"}

    for policy in (overriding(argsOverrider=[words]), overriding(imageOverrider=[image] * 5000)):
        with pytest.raises(InputError, match="more than 500,000 values"):
            overridden(tree, policy)


def test_the_rules_of_all_policies_of_a_resource_count_together():
    with pytest.raises(InputError, match="more than 10,000 rules"):
        rules_for([overriding()] * 10_001, M1)


def labelled(requirements, values=1):
    wanted = {"operator": "In", "values": [*map(str, range(values))]}
    expressions = [wanted | {"key": f"k{n}"} for n in range(requirements)]
    return {"labelSelector": {"matchExpressions": expressions}}


@pytest.mark.parametrize(
    ("view", "spec", "fault"),
    [
        (Policy, {"resourceSelectors": [BY_NAME] * 1001}, "1,001 entries, but the limit is 1,000"),
        (Policy, {"placement": {"clusterAffinity": labelled(33)}}, "33 requirements in one"),
        (Policy, {"placement": {"clusterAffinities": [{}] * 101}}, "101 groups"),
        (OverridePolicy, {"resourceSelectors": [DEPLOYMENT | labelled(2, 2501)]}, "5,002 values"),
        (OverridePolicy, {"overrideRules": [{}] * 2001}, "2,001 entries"),
        (OverridePolicy, {"overriders": {"fieldOverrider": timeouts(5001)}}, "10,002 overriders"),
    ],
)
def test_a_policy_past_a_limit_is_faulty_and_still_holds_what_it_selects(view, spec, fault):
    policy = read_policy(json.dumps(policy_tree("big", **spec)).encode(), view)

    assert fault in policy.fault
    assert selecting(Selectable.of(deployment()), [policy]) == [policy]


async def test_slow_overrides_leave_the_event_loop_free_and_are_done_once(monkeypatch):
    tree, policies = config_map(routes(14_000)), [overriding(fieldOverrider=timeouts(20))]
    members = [convert({"metadata": {"name": f"m{n}"}}, Cluster) for n in range(5)]
    finished = []

    def counting(*arguments):
        finished.append(apply_rules(*arguments))
        return finished[-1]

    monkeypatch.setattr(service, "apply_rules", counting)
    on_the_loop, in_all = time.thread_time(), time.process_time()

    results = await asyncio.gather(*(service.overridden(tree, policies, m) for m in members))
    results.append(await service.overridden(tree, policies, M1))

    on_the_loop, in_all = time.thread_time() - on_the_loop, time.process_time() - in_all
    assert {each["data"]["it"] for each in results} == {routes(14_000).replace("5s", "long", 20)}
    assert len(finished) == 1
    assert on_the_loop < in_all / 2


async def test_one_namespace_cannot_occupy_every_worker():
    policies = [overriding(namespace="", fieldOverrider=timeouts(1))]
    names = [("a", "busy"), ("b", "busy"), ("c", "busy"), ("d", "other")]
    trees = [config_map(f"{routes(5000)}# {name}\n", name, home) for name, home in names]

    results = await asyncio.gather(
        *(service.overridden(tree, policies, M1, patient=False) for tree in trees),
        return_exceptions=True,
    )

    assert [type(result) for result in results] == [dict, dict, StaleError, dict]
