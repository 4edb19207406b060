"""The schema of the fields that a policy passes on to its bindings, such as the placement."""

from restow.admin.schemas.parts import (
    LABEL_SELECTOR,
    TOLERATION,
    extended,
    many,
    number,
    record,
    requirements,
    switch,
    text,
    texts,
)

CLUSTER_AFFINITY = record(
    "Selects clusters. Every part that is given must match.",
    clusterNames=texts("Only these clusters."),
    exclude=texts("Never these clusters."),
    labelSelector=LABEL_SELECTOR,
    fieldSelector=record(
        "Selects by where a cluster is.",
        matchExpressions=requirements(("provider", "region", "zone"), ("In", "NotIn")),
    ),
)

_GROUP = extended(CLUSTER_AFFINITY, "", ["affinityName"], affinityName=text("The group's name."))

_SPREAD = record(
    "",
    spreadByField=text("What makes a group.", "cluster", "region", "zone", "provider"),
    spreadByLabel=text("The cluster label whose values make the groups."),
    minGroups=number("The fewest groups to use. 1 by default.", minimum=0),
    maxGroups=number("The most groups to use. No limit by default.", minimum=0),
)

_WEIGHT = record(
    "",
    ["targetCluster", "weight"],
    targetCluster=CLUSTER_AFFINITY,
    weight=number("The weight of each of these clusters.", format="int64", minimum=1),
)

_REPLICA_SCHEDULING = record(
    "How replicas are shared out. Without it every cluster runs all of them.",
    replicaSchedulingType=text(
        "Duplicated runs every replica in each cluster. Divided splits them.",
        "Duplicated",
        "Divided",
        default="Divided",
    ),
    replicaDivisionPreference=text(
        "Weighted, the default, splits by weight. Aggregated uses as few clusters as it can.",
        "Aggregated",
        "Weighted",
    ),
    weightPreference=record(
        "The weights. Without it they are equal.",
        staticWeightList=many("Fixed weights, which ignore room.", _WEIGHT),
        dynamicWeight=text("Weigh each cluster by its room.", "AvailableReplicas"),
    ),
)

_TERM = record(
    "", ["groupByLabelKey"], groupByLabelKey=text("Workloads with one value of it are a group.")
)

PLACEMENT = record(
    "Which clusters to use, and how to share the replicas among them.",
    clusterAffinity=CLUSTER_AFFINITY,
    clusterAffinities=many(
        "Groups of clusters, tried in order.",
        extended(_GROUP, "", overflowAffinities=many("Groups for what does not fit.", _GROUP)),
    ),
    clusterTolerations=many("The cluster taints to put up with.", TOLERATION),
    spreadConstraints=many("How many groups of clusters to use.", _SPREAD),
    replicaScheduling=_REPLICA_SCHEDULING,
    workloadAffinity=record(
        "Keeps a group of workloads together, or apart.", affinity=_TERM, antiAffinity=_TERM
    ),
)

_STATE_PRESERVATION = record(
    "Not supported by Restow's propagator.",
    ["rules"],
    rules=many("", record("", aliasLabelName=text(), jsonPath=text())),
)

SUSPENSION = record(
    "Holds back changes to members. Deleting the resource still takes effect.",
    dispatching=switch("Change no member."),
    dispatchingOnClusters=record("", clusterNames=texts("Do not change these members.")),
)

HANDED_ON = {
    "placement": PLACEMENT,
    "schedulerName": text("The scheduler that decides."),
    "propagateDeps": switch("Send what the workload refers to wherever it goes."),
    "preserveResourcesOnDeletion": switch("Leave the members' copies when the resource goes."),
    "conflictResolution": text(
        "What to do when a member has an object of this name that Restow did not create.",
        "Abort",
        "Overwrite",
        default="Abort",
    ),
    "failover": record(
        "How to leave a cluster.",
        cluster=record(
            "When the cluster has a NoExecute taint.",
            purgeMode=text(
                "Gracefully keeps the old copy until the new ones are healthy.",
                "Directly",
                "Gracefully",
                default="Gracefully",
            ),
            statePreservation=_STATE_PRESERVATION,
        ),
        application=record(
            "When the workload is unhealthy. Not supported by Restow's propagator.",
            decisionConditions=record("", tolerationSeconds=number(minimum=0)),
            gracePeriodSeconds=number(minimum=1),
            purgeMode=text("", "Directly", "Gracefully", "Never"),
            statePreservation=_STATE_PRESERVATION,
        ),
    ),
}
