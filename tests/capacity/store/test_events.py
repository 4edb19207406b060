"""However an inventory came to hold its objects, it answers as one that was given them afresh."""

from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from restow.capacity.estimate import estimate
from restow.capacity.inventory import Inventory
from restow.model.pod import Pod
from tests.capacity import builders as b
from tests.capacity.features import make


def versions_of(case, random):
    """Each object, in the forms that it may take over time."""
    found = {}
    nodes = [each["metadata"]["name"] for each in case.nodes]
    for tree in case.objects + case.nodes + case.pods + case.pending + case.quotas:
        forms = [tree, tree, tree | {"metadata": tree["metadata"] | {"labels": {"app": "web"}}}]
        if tree["kind"] == "Pod":
            forms.append(tree | {"status": {"phase": "Succeeded"}})
        if tree["kind"] in ("Pod", "VolumeAttachment"):
            forms.append(tree | {"spec": tree["spec"] | {"nodeName": random.choice([*nodes, ""])}})
        if tree["kind"] == "Node":
            forms.append(b.node(tree["metadata"]["name"], 5, random.choice("ab")))
        views = [b.view(each) for each in forms]
        found[type(views[0]), views[0].metadata.key] = views
    return found


class Member:
    """The true objects, and an inventory that hears of changes unless its watch is lost."""

    def __init__(self):
        self.objects, self.heard, self.reserved = {}, set(), {}
        self.inventory, self.watching = Inventory(), True

    def change(self, where, view):
        self.objects.pop(where, None)
        if view:
            self.objects[where] = view
        if self.watching:
            self.tell(where)

    def tell(self, where):
        self.heard.add(where)
        if where in self.objects:
            self.inventory.put(self.objects[where])
        else:
            self.inventory.remove(*where)

    def relist(self):
        self.watching = True
        for where in sorted(self.heard | set(self.objects), key=str):
            self.tell(where)

    def fresh(self):
        inventory = Inventory()
        for where in sorted(self.objects, key=str):
            inventory.put(self.objects[where])
        for key, (question, count) in self.reserved.items():
            inventory.reserve(key, question, count)
        return inventory


@settings(max_examples=120)
@given(st.integers(0, 10**6))
def test_any_run_of_events_lost_watches_and_relists_equals_a_fresh_start(seed):
    case, random, member = make(seed), Random(seed), Member()
    versions = versions_of(case, random)
    questions = [case.question(), b.question(namespace=case.namespace)]
    for where in random.sample(list(versions), len(versions)):
        member.change(where, versions[where][0])
    for _ in range(4):
        for _ in range(random.randint(1, 12)):
            where = random.choice(list(versions))
            member.change(where, random.choice([*versions[where], None, None]))
            member.watching &= random.random() > 0.1
            if random.random() < 0.15:
                key = random.randrange(2)
                member.reserved[key] = random.choice(questions), random.randrange(3)
                member.inventory.reserve(key, *member.reserved[key])
            if random.random() < 0.3:
                estimate(member.inventory, case.question())
        member.relist()
        for question in questions:
            assert estimate(member.inventory, question) == estimate(member.fresh(), question)


def test_nothing_is_kept_of_pods_and_nodes_that_are_gone():
    inventory = Inventory()
    for seed in range(60):
        case = make(seed)
        views = [b.view(each) for each in case.objects + case.nodes + case.pods + case.pending]
        for view in views:
            inventory.put(view)
        estimate(inventory, case.question())
        for view in views:
            inventory.remove(type(view), view.metadata.key)
    inventory.settle()
    assert inventory.pods.index.ids == inventory.waiting.groups == inventory.pods.mounting == {}
    assert list(inventory.nodes.rows) == [""]
    assert inventory.nodes.size < 20


def test_pods_of_one_template_share_one_record():
    def token(n):
        return [{"name": f"kube-api-access-{n}", "projected": {}}]

    pods = [b.pod(on, 1, volumes=token(n)) for n in range(9) for on in (f"node-{n}", None)]
    assert len(b.member(*pods).pods.index.ids) == 2


def test_an_event_that_changes_nothing_we_read_does_not_count_as_a_change():
    trees = [b.node("a"), b.pod("a", name="p"), b.quota({"pods": 1})]
    inventory = b.member(*trees)
    before = inventory.version
    for tree in trees:
        inventory.put(b.view(tree | {"metadata": tree["metadata"] | {"resourceVersion": "2"}}))
    inventory.remove(Pod, b.view(b.pod("a")).metadata.key)
    assert inventory.version == before
