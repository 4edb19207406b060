"""Amounts that are not whole bytes. kube-scheduler rounds a pod's sum up; a quota is exact."""

import pytest

from restow.capacity.admission.chain import admit
from tests.capacity import builders as b
from tests.capacity.builders import container, fits, limit_range, node, pod, quota, template


def sized(*sizes, of="requests", resource="memory"):
    return [container(f"c{n}", **{of: {resource: size}}) for n, size in enumerate(sizes)]


@pytest.mark.parametrize("resource", ["memory", "ephemeral-storage"])
@pytest.mark.parametrize(
    ("sizes", "expected"), [(["0.1Gi"], 9), (["0.1Gi", "0.4Gi"], 2), (["0.1Gi", "0.1Gi"], 4)]
)
def test_a_node_is_charged_for_the_pods_sum_rounded_up(resource, sizes, expected):
    ours = template(containers=sized(*sizes, resource=resource))
    assert fits([node("a", offers={resource: "1Gi"})], ours) == expected


def test_the_sum_has_the_sidecars_and_the_overhead_also_for_a_pod_that_runs():
    spec = {
        "containers": sized("0.1Gi"),
        "initContainers": [b.sidecar("s", requests={"memory": "0.1Gi"})],
        "overhead": {"memory": "0.3Gi"},
        "runtimeClassName": "vm",
    }
    vm = b.thing("RuntimeClass", "vm", overhead={"podFixed": {"memory": "0.3Gi"}})
    objects = [node("a", offers={"memory": "2Gi"}), vm, pod("a", **spec)]
    assert fits(objects, template(**spec)) == 3


def test_cpu_is_rounded_up_for_each_container():
    ours = template(containers=sized("49100u", "49100u", resource="cpu"))
    assert fits([node("a", "990m")], ours) == 9


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([quota({"requests.memory": "1Gi"})], 10),
        ([quota({"limits.memory": "1Gi"}, {"limits.memory": "322122547200m"})], 7),
        ([quota({"memory": "0.3Gi"})], 3),
        ([quota({"memory": "214748364500m"})], 1),
        ([quota({"memory": "1Gi"}) | {"status": {}}, pod("a", containers=sized("0.1Gi"))], 9),
    ],
)
def test_a_quota_counts_thousandths_of_a_byte(objects, expected):
    assert fits([node("a"), *objects], template(containers=sized("0.1Gi", of="limits"))) == expected


def test_a_quota_counts_thousandths_of_reserved_pods():
    inventory = b.member(node("a"), quota({"memory": "1Gi"}))
    inventory.reserve("theirs", b.question(template(app="db", containers=sized("0.1Gi"))), 4)
    assert fits(inventory, template(containers=sized("0.1Gi"))) == 6


def test_a_quota_rounds_each_claim_up():
    claim = b.claim("data")
    claim["spec"]["resources"]["requests"]["storage"] = "0.1Gi"
    objects = [node("a", 60), b.storage_class(), b.csi_node("a")]
    assert fits([*objects, quota({"requests.storage": "1Gi"})], claims=[claim]) == 9


def test_containers_may_add_up_to_just_the_pods_bound():
    objects, parts = [node("a", offers={"memory": "1Gi"})], sized("0.1Gi", "0.4Gi", of="limits")
    bounded = limit_range(type="Pod", max={"memory": "0.5Gi"})
    whole = {"requests": {"memory": "0.5Gi"}}
    assert fits([*objects, bounded], template(containers=parts)) == 2
    assert fits(objects, template(containers=parts, resources=whole)) == 2


def test_a_limit_may_be_just_the_allowed_multiple_of_its_request():
    ours = template(
        containers=[container(requests={"memory": "0.4Gi"}, limits={"memory": "0.8Gi"})]
    )
    doubled = limit_range(maxLimitRequestRatio={"memory": 2})
    assert fits([node("a", offers={"memory": "1Gi"}), doubled], ours) == 2


def test_what_a_boundless_quota_allows_fits_in_an_answer():
    found = b.member(node("a"), quota({"cpu": "1e30"}))
    [demand] = admit(found, b.question())
    assert [each.limit for each in found.quota_limits(demand)] == [2**63 - 1]
