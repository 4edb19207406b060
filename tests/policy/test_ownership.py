from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from restow.policy.ownership import PolicyClaim, Preemption, decide_owner
from restow.policy.selection import Selectable
from tests.policy.builders import BY_LABELS, BY_NAME, DEPLOYMENT, policy, web

ON, OFF = Preemption(enabled=True), Preemption()
ELSEWHERE = DEPLOYMENT | {"name": "other", "namespace": "shop"}


def wide(name, selector=BY_NAME, **spec):
    return policy(name, selector, namespace="", **spec)


def taking(name, priority, make=policy, selector=BY_NAME):
    return make(name, selector, priority=priority, preemption="Always")


@pytest.mark.parametrize(
    ("winner", "loser", "reason"),
    [
        (
            policy("z", DEPLOYMENT),
            wide("a", priority=9),
            "a PropagationPolicy comes before a ClusterPropagationPolicy",
        ),
        (policy("z", DEPLOYMENT, priority=1), policy("a"), "its priority 0 is below 1"),
        (policy("z"), policy("a", BY_LABELS), "it selects by labels, and the owner by name"),
        (
            policy("z", [DEPLOYMENT, BY_LABELS]),
            policy("a", DEPLOYMENT),
            "it selects by kind, and the owner by labels",
        ),
        (policy("a"), policy("b"), "it ties with the owner, whose name a comes first"),
    ],
)
def test_an_unclaimed_resource_goes_to_the_best_policy(winner, loser, reason):
    for policies in ([winner, loser], [loser, winner]):
        ownership = decide_owner(web(), policies, OFF)
        assert (ownership.owner, ownership.rivals) == (winner, ((loser, reason),))


@pytest.mark.parametrize(
    "other",
    [
        policy("a", namespace="bank"),
        policy("a", DEPLOYMENT, namespace="bank"),
        wide("a", DEPLOYMENT | {"namespace": "bank"}),
        policy("a", ELSEWHERE),
        policy("a", DEPLOYMENT | {"labelSelector": {"matchLabels": {"app": "api"}}}),
        policy("a", {"apiVersion": "example.com/v1", "kind": "Deployment"}),
    ],
)
def test_a_policy_that_does_not_select_it_gets_nothing(other):
    assert decide_owner(web(), [other], ON).owner is None


def test_a_selector_may_name_any_version_that_the_hub_serves():
    old = policy("a", {"apiVersion": "apps/v1beta1", "kind": "Deployment"})

    assert decide_owner(web(), [old], OFF).owner is None
    assert decide_owner(replace(web(), aliases=["apps/v1beta1"]), [old], OFF).owner == old


@pytest.mark.parametrize(
    "subject",
    [
        Selectable("v1", "Secret", "karmada-cluster", "m1"),
        Selectable("v1", "ConfigMap", "kube-system", "a"),
        Selectable("v1", "Namespace", "", "karmada-system"),
        Selectable("work.karmada.io/v1alpha2", "ResourceBinding", "shop", "a"),
    ],
)
def test_the_hubs_own_objects_have_no_owner(subject):
    everything = wide("a", {"apiVersion": subject.api_version, "kind": subject.kind})

    assert decide_owner(subject, [everything], ON).owner is None


@pytest.mark.parametrize(
    ("owner", "rival", "gate", "obstacle"),
    [
        (policy("o", priority=1), taking("r", 2), ON, None),
        (wide("o", priority=1), taking("r", 2, wide), ON, None),
        (wide("o", priority=9), taking("r", 0), ON, None),
        (policy("o"), taking("r", 2), OFF, "the gate PropagationPolicyPreemption is off"),
        (policy("o"), policy("r", priority=2), ON, "its preemption is Never"),
        (wide("o"), policy("r"), ON, "its preemption is Never"),
        (policy("o", DEPLOYMENT, priority=2), taking("r", 2), ON, "its priority 2 is not above 2"),
        (
            policy("o"),
            taking("r", 9, wide),
            ON,
            "a ClusterPropagationPolicy never takes from a PropagationPolicy",
        ),
        (
            policy("o"),
            taking("r", 9, selector=[BY_NAME, BY_LABELS]),
            ON,
            "it preempts nothing: spec.resourceSelectors[1] has no name",
        ),
        (
            wide("o"),
            taking("r", 9, wide, DEPLOYMENT | {"name": "web"}),
            ON,
            "it preempts nothing: spec.resourceSelectors[0] has no namespace for a Deployment",
        ),
    ],
)
def test_a_claim_is_lost_only_to_an_entitled_rival(owner, rival, gate, obstacle):
    ownership = decide_owner(web(owner), [owner, rival], gate)

    if obstacle:
        assert (ownership.owner, ownership.changes) == (owner, False)
        assert ownership.rivals == ((rival, f"the resource is claimed, and {obstacle}"),)
    else:
        assert (ownership.owner, ownership.preempted, ownership.changes) == (rival, owner, True)


def test_a_lowered_owner_loses_to_the_best_rival_that_may_preempt():
    lowered, rivals = (
        policy("o", priority=3),
        [taking("a", 4), taking("b", 5), policy("c", priority=9)],
    )

    assert decide_owner(web(lowered), [lowered, *rivals], ON).owner == rivals[1]


@pytest.mark.parametrize("remains", [[], [policy("o", ELSEWHERE)], [policy("o", uid="made-again")]])
def test_when_the_owner_lets_go_the_best_policy_takes_over_without_preempting(remains):
    heir = policy("heir", priority=1)

    ownership = decide_owner(web(policy("o")), [*remains, heir], OFF)

    assert (ownership.owner, ownership.preempted) == (heir, None)


def test_the_bindings_claim_counts_when_the_resource_has_lost_its_own():
    owner, better = policy("o"), policy("better", priority=1)

    assert (
        decide_owner(web(), [owner, better], OFF, PolicyClaim(owner.key, owner.id)).owner == owner
    )


policies = st.builds(
    policy,
    st.sampled_from("abc"),
    st.sampled_from([BY_NAME, BY_LABELS, DEPLOYMENT, ELSEWHERE]),
    st.sampled_from(["shop", ""]),
    priority=st.integers(0, 3),
    preemption=st.sampled_from(["Always", "Never"]),
)
events = st.lists(st.tuples(st.sampled_from(["put", "put", "delete"]), policies, st.booleans()))


@given(events, st.sampled_from([ON, OFF]), st.randoms())
def test_ownership_settles_in_one_step_after_any_events(history, gate, random):
    hub, subject = {}, web()
    for verb, each, is_seen in [*history, ("delete", policy("none"), True)]:
        hub[each.key] = each
        if verb == "delete":
            del hub[each.key]
        if not is_seen:  # the propagator is down, or behind
            continue
        owner = decide_owner(subject, hub.values(), gate).owner
        assert decide_owner(subject, random.sample([*hub.values()], len(hub)), gate).owner == owner
        subject = web(owner)
        again = decide_owner(subject, hub.values(), gate)
        assert (again.owner, again.changes) == (owner, False)
        assert (owner is None) == all(
            it.spec.resource_selectors[0].name == "other" for it in hub.values()
        )
        assert all(gate.obstacle(rival, owner) for rival, _ in again.rivals)
