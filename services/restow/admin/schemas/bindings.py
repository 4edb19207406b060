"""The schema of ResourceBinding and ClusterResourceBinding."""

from restow.admin.schemas.parts import (
    CONDITIONS,
    OPEN,
    extended,
    many,
    mapping,
    moment,
    number,
    record,
    resources,
    switch,
    text,
    texts,
)
from restow.admin.schemas.placement import HANDED_ON, SUSPENSION

_REQUIREMENTS = record(
    "What one replica needs.",
    resourceRequest=resources("Its requests."),
    namespace=text("Its namespace, for quotas."),
    priorityClassName=text("Its priority class."),
    nodeClaim={
        "type": "object",
        "description": "Its nodeSelector, tolerations and hardNodeAffinity.",
        OPEN: True,
    },
)

_COMPONENT = record("", ["name"], name=text("The component."), replicas=number("Its replicas."))

_SHARES = many(
    "The members that get the resource.",
    record(
        "",
        ["name"],
        name=text("The member."),
        replicas=number("Its share."),
        components=many("Its share of each component.", _COMPONENT),
    ),
)

_EVICTION = record(
    "",
    ["fromCluster"],
    fromCluster=text("The member to leave."),
    replicas=number("The share that it had."),
    purgeMode=text("When its copy goes.", "Directly", "Gracefully", "Never"),
    reason=text("The cause, for programs."),
    message=text("The cause, for people."),
    producer=text("Who asked for it."),
    creationTimestamp=moment("When it began."),
    gracePeriodSeconds=number("Remove the copy after this long, whatever the new ones' health."),
    suppressDeletion=switch("true keeps the copy, and false removes it now."),
    clustersBeforeFailover=texts("The members before the eviction."),
    preservedLabelState=mapping("Not used by Restow.", text()),
)

SPEC = record(
    "One resource, what it needs, and where it goes.",
    ["resource"],
    resource=record(
        "The resource on the hub.",
        ["apiVersion", "kind", "name"],
        **dict.fromkeys(
            ("apiVersion", "kind", "namespace", "name", "uid", "resourceVersion"), text()
        ),
    ),
    replicas=number("The replicas to place."),
    replicaRequirements=_REQUIREMENTS,
    components=many(
        "The groups of pods, if there are several.",
        extended(_COMPONENT, "", replicaRequirements=_REQUIREMENTS),
    ),
    clusters=_SHARES,
    gracefulEvictionTasks=many("Members that keep a copy until it is replaced.", _EVICTION),
    requiredBy=many(
        "The bindings that depend on this resource.",
        record("", ["name"], namespace=text(), name=text(), clusters=_SHARES),
    ),
    rescheduleTriggeredAt=moment("Asks for a fresh division."),
    schedulePriority=record("", priority=number("Higher ones are scheduled first.", default=0)),
    suspension=extended(SUSPENSION, "", scheduling=switch("Keep the scheduler away.")),
    workloadAffinityGroups=record(
        "The workload's groups.", affinityGroup=text(), antiAffinityGroup=text()
    ),
    **HANDED_ON,
)

STATUS = record(
    "What the scheduler decided, and what the members report.",
    conditions=CONDITIONS,
    schedulerObservedGeneration=number("The last generation scheduled.", format="int64"),
    schedulerObservingAffinityName=text("The affinity group in use."),
    lastScheduledTime=moment("When scheduling last succeeded."),
    aggregatedStatus=many(
        "Each member's copy.",
        record(
            "",
            ["clusterName"],
            clusterName=text("The member."),
            applied=switch("Whether the copy is as the hub wants it."),
            appliedMessage=text("Why it is not, or which of its dependencies is not."),
            health=text("The copy's health.", "Healthy", "Unhealthy", "Unknown"),
            status={"type": "object", "description": "The copy's status.", OPEN: True},
        ),
    ),
)
