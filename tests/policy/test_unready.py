import pytest

from restow.policy.unready import unready


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ({"replicas": 2, "readyReplicas": 2}, {"replicas": 2, "readyReplicas": 0}),
        (
            {"numberAvailable": 2, "numberUnavailable": 1},
            {"numberAvailable": 0, "numberUnavailable": 1},
        ),
        ({"currentHealthy": 2, "desiredHealthy": 1}, {"currentHealthy": 0, "desiredHealthy": 1}),
        ({"containerStatuses": [{"ready": True}]}, {"containerStatuses": [{"ready": False}]}),
        ({"workers": {"readyReplicas": 3}}, {"workers": {"readyReplicas": 0}}),
    ],
)
def test_nothing_counts_as_ready_in_a_member_that_is_not(status, expected):
    assert unready(status) == expected


def test_only_the_conditions_that_say_it_serves_become_unknown():
    conditions = [{"type": type, "status": "True"} for type in ("Available", "Ready", "Complete")]

    changed = unready({"conditions": conditions})["conditions"]

    assert [each["status"] for each in changed] == ["Unknown", "Unknown", "True"]
