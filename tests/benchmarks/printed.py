"""Large files as kubectl prints them, with managedFields, statuses and long annotations.

An object is printed once with marks in it, and its copies are made by swapping the marks.
"""

import json
import re
import textwrap
import uuid
from random import Random

import yaml

from tests.benchmarks import big_member
from tests.scheduling import builders, manifests

SINCE = "2026-01-01T00:00:00Z"
_MARK = re.compile(r"MARK([a-z]+)")


def managed(tree):
    """With the managedFields that the writers of its spec and its status leave."""

    def fields(value):
        if isinstance(value, dict):
            return {".": {}} | {f"f:{key}": fields(inner) for key, inner in value.items()}
        named = value if isinstance(value, list) else []
        keys = [(one, key) for one in named for key in ("name", "type") if key in one]
        return {f'k:{{"{key}":"{one[key]}"}}': fields(one) for one, key in keys}

    usual = {"apiVersion": tree["apiVersion"], "fieldsType": "FieldsV1", "operation": "Update"}
    entries = [
        usual | {"manager": part, "time": "MARKtime", "fieldsV1": fields({part: tree[part]})}
        for part in ("spec", "status")
        if part in tree
    ]
    own = {"uid": "MARKuid", "resourceVersion": "1", "creationTimestamp": SINCE}
    return tree | {"metadata": tree["metadata"] | own | {"managedFields": entries}}


def write_list(file, groups, format):
    """`groups` are pairs of an object with marks, and the values of its marks in each copy."""
    rng, as_json = Random(1), format == "json"
    with open(file, "w") as out:
        out.write('{\n    "apiVersion": "v1",\n    "items": [\n' if as_json else "apiVersion: v1\n")
        between = "" if as_json else "items:\n"
        for tree, copies in groups:
            text = json.dumps(tree, indent=4, sort_keys=True)
            text = textwrap.indent(text, " " * 8) if as_json else _yaml([json.loads(text)])
            parts = _MARK.split(text)
            for marks in copies:
                uid = str(uuid.UUID(int=rng.getrandbits(128)))
                time = (
                    f"2026-01-{rng.randint(10, 28)}T{rng.randint(10, 23)}:{rng.randint(10, 59)}:00Z"
                )
                values, filled = {"uid": uid, "time": time} | marks, parts.copy()
                filled[1::2] = [values[name] for name in parts[1::2]]
                out.write(between + "".join(filled))
                between = ",\n" if as_json else ""
        out.write('\n    ],\n    "kind": "List"\n}\n' if as_json else "kind: List\n")


def _yaml(tree):
    class Dumper(yaml.SafeDumper):
        def represent_str(self, text):
            return self.represent_scalar("tag:yaml.org,2002:str", text, "|" * ("\n" in text))

    Dumper.add_representer(str, Dumper.represent_str)
    return yaml.dump(tree, Dumper=Dumper)


def member(nodes, pods_a_template=5, labels=8, annotation=1000):
    """30 pods a node in a namespace for every 10 templates. All keep to separate nodes."""
    images = [{"names": [f"example.com/app@sha256:{n:064}"], "sizeBytes": n} for n in range(30)]
    node = big_member.node(0) | {"apiVersion": "v1", "kind": "Node"}
    node = json.loads(json.dumps(node).replace("node-00000", "MARKnode"))
    node["status"]["images"] = images
    yield managed(node), ({"node": f"node-{number:05}"} for number in range(nodes))

    pod = big_member.pod(big_member.Marks(*(f"MARK{name}" for name in big_member.Marks._fields)))
    pod |= {"apiVersion": "v1", "kind": "Pod", "status": big_member.running_status(pod)}
    pod["spec"]["affinity"] = big_member.apart("MARKapp")
    pod["status"]["containerStatuses"][0]["containerID"] = "containerd://MARKuid"
    for condition in pod["status"]["conditions"]:
        condition |= {"lastProbeTime": None, "lastTransitionTime": "MARKtime"}
    pod["metadata"]["labels"] |= {f"example.com/label-{n}": "MARKapp" for n in range(labels)}
    pod["metadata"]["annotations"] = {
        "example.com/config": json.dumps({"uid": "MARKuid", "text": "x" * annotation}) + "\n",
        "example.com/notes": "Ask the team that owns MARKapp before you restart it. " * 3,
    }
    marks = (big_member.Marks.of(n, nodes, pods_a_template) for n in range(nodes * 30))
    yield managed(pod), (one._asdict() | {"namespace": f"team-{one.app[4:8]}"} for one in marks)


def cluster():
    """A member serves some 60 kinds, and each is listed."""
    labels = {f"example.com/label-{n}": "MARKregion" for n in range(10)}
    tree = builders.cluster_tree("MARKname", "MARKcpu", labels=labels, region="MARKregion")
    tree["status"]["apiEnablements"] += [
        {
            "groupVersion": f"group{group}.example.com/v1",
            "resources": [{"kind": f"Kind{n}", "name": f"kind{n}s"} for n in range(3)],
        }
        for group in range(20)
    ]
    return tree


def clusters(count):
    marks = [
        {"name": f"m{n}", "cpu": f"{4000 + n * 37 % 3000}000m", "region": f"r{n % 20}"}
        for n in range(count)
    ]
    return managed(cluster()), marks


def workload():
    tree = manifests.deployment("MARKname", 9, "MARKcpu")
    tree["metadata"]["namespace"] = "MARKnamespace"
    return tree


def policy():
    tree = manifests.policy("MARKname", name="MARKname")
    tree["metadata"]["namespace"] = "MARKnamespace"
    return tree


def binding():
    """The workload's binding, with 3 replicas in m0 and in each of two other clusters."""
    shares = {"m0": 3, "MARKsecond": 3, "MARKthird": 3}
    requests = {"resourceRequest": {"cpu": "MARKcpu"}}
    tree = builders.binding_tree(9, shares=shares, name="MARKname", replicaRequirements=requests)
    tree["metadata"]["namespace"] = tree["spec"]["resource"]["namespace"] = "MARKnamespace"
    tree = builders.as_karmada_left_it(tree)
    tree["status"]["aggregatedStatus"] = [
        {"clusterName": name, "health": "Healthy", "status": {"readyReplicas": 3}}
        for name in shares
    ]
    return tree


def workloads(count, clusters=3, prefix="web"):
    """The marks of workloads, of their policies and of their bindings."""
    return [
        {
            "name": f"{prefix}-{n}",
            "namespace": f"team-{n // 10:04}",
            "cpu": f"{100 + n % 900}m",
            "second": f"m{1 + n % (clusters - 1)}",
            "third": f"m{1 + (n + 1) % (clusters - 1)}",
        }
        for n in range(count)
    ]
