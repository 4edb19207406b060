"""The schemas of propagation, override and taint policies."""

import json

from restow.admin.schemas.parts import (
    LABEL_SELECTOR,
    TAINT,
    anything,
    checked,
    many,
    mapping,
    not_both,
    number,
    record,
    switch,
    text,
    texts,
)
from restow.admin.schemas.placement import CLUSTER_AFFINITY, HANDED_ON, PLACEMENT, SUSPENSION
from restow.model.view import Tree
from restow.policy.ownership import NAMESPACED_KINDS

_MAX_SELECTORS = 10_000

_SELECTOR = record(
    "",
    ["apiVersion", "kind"],
    apiVersion=text("Such as apps/v1.", minLength=1, maxLength=317),
    kind=text("Such as Deployment.", minLength=1, maxLength=63),
    namespace=text("A namespaced policy selects only in its own namespace."),
    name=text("One resource. With a name, labelSelector is not looked at."),
    labelSelector=LABEL_SELECTOR,
)

_SPREAD = checked(
    PLACEMENT["properties"]["spreadConstraints"]["items"],
    not_both("spreadByField", "spreadByLabel")
    | {
        "maxGroups is less than minGroups": "!has(self.maxGroups) || !has(self.minGroups)"
        " || self.maxGroups == 0 || self.maxGroups >= self.minGroups"
    },
)

# Bindings carry the same placement without these rules, which would slow each of their writes.
_PLACEMENT = checked(
    record(
        PLACEMENT["description"],
        **PLACEMENT["properties"]
        | {
            "spreadConstraints": PLACEMENT["properties"]["spreadConstraints"]
            | {"items": _SPREAD, "maxItems": 100}
        },
    ),
    not_both("clusterAffinity", "clusterAffinities"),
)

PROPAGATION = checked(
    record(
        "Which resources go to which members.",
        ["resourceSelectors"],
        **HANDED_ON | {"placement": _PLACEMENT},
        resourceSelectors=many("The resources.", _SELECTOR, minItems=1, maxItems=_MAX_SELECTORS),
        priority=number("The highest gets a resource that several select.", default=0),
        preemption=text(
            "Always lets it take resources from policies of lower priority.",
            "Always",
            "Never",
            default="Never",
        ),
        activationPreference=text("Lazy waits for the resource's next change.", "Lazy"),
        dependentOverrides=texts("Override policies that must exist before anything is sent."),
        suspension=SUSPENSION,
        schedulePriority=record(
            "Which bindings the scheduler takes first.",
            ["priorityClassSource", "priorityClassName"],
            priorityClassSource=text("Where the class is defined.", "KubePriorityClass"),
            priorityClassName=text("A PriorityClass on the hub."),
        ),
        association=switch("Has no effect. Use propagateDeps."),
    ),
    {
        "with preemption: Always, each of resourceSelectors needs a name": (
            "self.preemption != 'Always'"
            " || self.resourceSelectors.all(each, has(each.name) && each.name != '')"
        )
    },
)

_NAMESPACED = [f"{version} {kind}" for version, kinds in NAMESPACED_KINDS.items() for kind in kinds]

CLUSTER_PROPAGATION = checked(
    PROPAGATION,
    {
        "with preemption: Always, a selector of a namespaced kind needs a namespace": (
            "self.preemption != 'Always' || self.resourceSelectors.all(each,"
            " has(each.__namespace__) && each.__namespace__ != ''"
            f" || !(each.apiVersion + ' ' + each.kind in {json.dumps(_NAMESPACED)}))"
        )
    },
)

_OPERATOR = text("What to do.", "add", "remove", "replace")


def _edits(about: str, path: str) -> Tree:
    fields = {path: text("A JSON pointer.", pattern="^(/|$)"), "value": anything("The new value.")}
    return many(about, record("", [path, "operator"], operator=_OPERATOR, **fields))


def _words(field: str) -> Tree:
    return many(
        f"Add to a container's {field}, or remove from it.",
        record(
            "",
            ["containerName", "operator"],
            containerName=text("The container."),
            operator=text("What to do.", "add", "remove"),
            value=texts("The words."),
        ),
    )


def _entries(field: str) -> Tree:
    return many(
        f"Change the {field}. replace changes only those that are there.",
        record("", ["operator", "value"], operator=_OPERATOR, value=mapping("By key.", text())),
    )


_OVERRIDERS = record(
    "The changes: images, command, args, labels, annotations, fields, then plaintext.",
    imageOverrider=many(
        "Change one part of image references.",
        record(
            "",
            ["component", "operator"],
            component=text("The part.", "Registry", "Repository", "Tag"),
            operator=_OPERATOR,
            value=text("The new part, or what to append to it."),
            predicate=record(
                "Without it, every container of a built-in workload.",
                ["path"],
                path=text("A JSON pointer to one image.", pattern="^/"),
            ),
        ),
    ),
    commandOverrider=_words("command"),
    argsOverrider=_words("args"),
    labelsOverrider=_entries("labels"),
    annotationsOverrider=_entries("annotations"),
    fieldOverrider=many(
        "Edit a document that is held in a string.",
        record(
            "",
            ["fieldPath"],
            fieldPath=text("A JSON pointer to the string.", pattern="^/"),
            json=_edits("Edits, if it holds JSON.", "subPath"),
            yaml=_edits("Edits, if it holds YAML.", "subPath"),
        )
        | {"oneOf": [{"required": ["json"]}, {"required": ["yaml"]}]},
    ),
    plaintext=_edits("JSON Patch operations on the resource.", "path"),
)

OVERRIDE = checked(
    record(
        "How resources differ from member to member.",
        resourceSelectors=many("The resources. All by default.", _SELECTOR),
        overrideRules=many(
            "Applied in order.",
            record("", ["overriders"], targetCluster=CLUSTER_AFFINITY, overriders=_OVERRIDERS),
        ),
        targetCluster=CLUSTER_AFFINITY,
        overriders=_OVERRIDERS,
    ),
    not_both("overrideRules", "targetCluster"),
)

_MATCH = record(
    "",
    ["conditionType", "operator", "statusValues"],
    conditionType=text("A condition of the Cluster, such as Ready."),
    operator=text("How to compare its status.", "In", "NotIn"),
    statusValues=many("What to compare it with.", text("", "True", "False", "Unknown")),
)

TAINTING = record(
    "Taints clusters by their conditions.",
    ["taints"],
    targetClusters=CLUSTER_AFFINITY,
    addOnConditions=many("Add the taints when all of these hold.", _MATCH),
    removeOnConditions=many("Remove the taints when all of these hold.", _MATCH),
    taints=many("The taints.", TAINT, minItems=1),
)
