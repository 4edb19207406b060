"""The schema of Cluster."""

from restow.admin.schemas.parts import (
    CONDITIONS,
    QUANTITY,
    TAINT,
    extended,
    many,
    moment,
    number,
    record,
    resources,
    switch,
    text,
    texts,
)

SPEC = record(
    "How to reach a member, and where it is.",
    id=text("The uid of the member's kube-system namespace."),
    syncMode=text("Restow's propagator serves only Push.", "Push", "Pull", default="Push"),
    apiEndpoint=text("The URL of its API server."),
    secretRef=record("The Secret with `token` and `caBundle`.", namespace=text(), name=text()),
    insecureSkipTLSVerification=switch("Do not verify its certificate."),
    proxyURL=text("A proxy to reach it through."),
    provider=text("Who runs it."),
    region=text("Its region."),
    zone=text("Its zone, if zones is not given."),
    zones=texts("Its zones."),
    taints=many("Keep workloads away.", extended(TAINT, "", timeAdded=moment("Since when."))),
    resourceModels=many(
        "Grades of nodes, by what they have free.",
        record(
            "", grade=number(), ranges=many("", record("", name=text(), min=QUANTITY, max=QUANTITY))
        ),
    ),
)

STATUS = record(
    "What was last seen of the member.",
    conditions=CONDITIONS,
    kubernetesVersion=text("The version of its API server."),
    apiEnablements=many(
        "The kinds that it serves.",
        record("", groupVersion=text(), resources=many("", record("", name=text(), kind=text()))),
    ),
    nodeSummary=record("Its nodes.", totalNum=number("All."), readyNum=number("The ready ones.")),
    resourceSummary=record(
        "Sums over the nodes that can take pods.",
        allocatable=resources("What the nodes offer."),
        allocated=resources("What the pods on them ask for."),
        allocating=resources("What pods without a node ask for."),
        allocatableModelings=many("Nodes by grade.", record("", grade=number(), count=number())),
    ),
)
