"""What the engine cannot count exactly. Each leaves a doubt, and the lowest sensible number."""

import numpy as np

from restow.capacity.cycle_state import Tally
from restow.capacity.store.pods import By
from restow.model.node import ResourceSlice


def apply(tally: Tally) -> None:
    spec = tally.demand.spec
    if spec.scheduler_name not in ("", "default-scheduler"):
        message = f"{spec.scheduler_name} schedules these pods; kube-scheduler's rules were used"
        tally.doubt("other-scheduler", message)
    if spec.node_name:
        tally.doubt("other-scheduler", "a pod that names its node is admitted by the kubelet alone")
    if spec.scheduling_gates:
        tally.doubt("scheduling-gates", "the pods wait until their scheduling gates are lifted")
    if spec.resource_claims:
        _one_on_each_idle_node_with_devices(tally)
    for volume in spec.volumes:
        if volume.iscsi or volume.rbd or volume.migrated_to:
            tally.doubt("inline-disk", f"the disk of volume {volume.name} may be in use")
            tally.cap_total("inline-disk", volume.name, 1, "the replicas would share one disk")


def _one_on_each_idle_node_with_devices(tally: Tally) -> None:
    nodes, pods, objects = tally.contents.nodes, tally.contents.pods, tally.contents.objects
    names = objects.derived(
        ResourceSlice,
        "nodes with devices",
        lambda: {each.spec.node_name for each in objects.named(ResourceSlice).values()},
    )
    users = pods.index.find(By.DEVICES)
    idle = nodes.named(names) & (pods.by_node(users) == 0)
    tally.cap_nodes("resource-claims", "", idle.astype(np.int64), "unclaimed devices")
    tally.fear(users, nodes.each(), "")
    message = "resource claims are not modelled: one pod for each node whose devices are all free"
    tally.doubt("resource-claims", message)
