"""Members for the engine's benchmark. Each has far more of one thing than is usual."""

from tests.capacity import builders as b
from tests.capacity.builders import HOST, ZONE


class Usual:
    """A tenth of the templates keep their replicas on different nodes."""

    templates, namespaces = 1500, 200

    def __init__(self, nodes):
        self.nodes = nodes

    def namespace(self, number):
        return f"ns-{number % self.namespaces}"

    def node(self, number):
        labels = {"kind": ["spot", "fixed"][number * 7919 % 11 % 2], "os": "linux"}
        made = b.node(f"node-{number}", 64, f"z{number % 3}", labels, {"memory": "256Gi"})
        taints = [{"key": "special", "effect": "NoSchedule"}] * (number % 20 == 0)
        return made | {"spec": {"taints": taints}}

    def objects(self):
        for number in range(self.namespaces):
            labels = {"team": f"team-{number % 50}"}
            yield b.thing("Namespace", self.namespace(number), meta={"labels": labels})

    def changed(self, number):
        """An object other than a pod, as an event brings it."""
        made = self.node(number % self.nodes)
        made["metadata"]["labels"]["touched"] = str(number)
        return made

    def labels(self, number):
        return {"team": f"team-{number % 50}", "tier": "web"}

    def running(self, number):
        return {"affinity": b.away(b.term(f"app-{number}"))} if number % 10 == 0 else {}

    def asked(self, number):
        return {}

    def claims(self):
        return ()


class Templates(Usual):
    templates = 50_000


class Labels(Usual):
    """Each template has 50 labels, and stays away from a key that only it has."""

    templates = 15_000

    def labels(self, number):
        return {f"key-{n}": f"value-{number % (n + 2)}" for n in range(49)} | {f"is-{number}": "y"}

    def running(self, number):
        selector = {"matchLabels": {f"is-{number}": "y"}}
        return {"affinity": b.away(b.term() | {"labelSelector": selector})}

    def asked(self, number):
        return self.running(number) | {"nodeSelector": {f"node-key-{number % 100}": "0"}}

    def node(self, number):
        made = super().node(number)
        made["metadata"]["labels"] |= {f"node-key-{n}": str(number % (n + 2)) for n in range(100)}
        return made


class Namespaces(Usual):
    templates = namespaces = 15_000

    def running(self, number):
        team = {"matchLabels": {"team": f"team-{number % 50}"}}
        return {"affinity": b.away(b.term(f"app-{number}", namespaceSelector=team))}

    asked = running

    def changed(self, number):
        return b.thing("Namespace", f"new-{number}")


class AntiAffinity(Usual):
    templates = 15_000

    def running(self, number):
        apps = b.expression("app", "In", f"app-{number}", f"app-{number + 1}")
        term = {"topologyKey": HOST, "labelSelector": {"matchExpressions": [apps]}}
        return {"affinity": b.away(term | {"namespaceSelector": {}})}

    asked = running


class Spread(Usual):
    """No node is tainted, so the spread over hosts goes on until the nodes are full."""

    templates = 15_000

    def node(self, number):
        return super().node(number) | {"spec": {}}

    def running(self, number):
        return {
            "topologySpreadConstraints": [b.spread(k, 1, f"app-{number}") for k in (ZONE, HOST)]
        }

    asked = running


class Pending(Usual):
    """15,000 pending pods of 5,000 templates. Half are stuck, and half name their node."""

    def objects(self):
        yield from super().objects()
        yield from map(self.changed, range(15_000))

    def changed(self, number):
        kind = number % 5000
        spec = {"nodeSelector": {HOST: f"node-{kind}"}} if kind % 4 < 2 else {}
        cpu = 100 if kind % 2 else f"{100 + kind % 900}m"
        return b.pod(None, cpu, f"late-{kind}", f"late-{number}", self.namespace(kind), **spec)


class Volumes(Usual):
    """Each of 50,000 templates has a claim. The question has a claim template."""

    templates = 50_000

    def objects(self):
        yield b.storage_class()
        yield from (b.csi_node(f"node-{number}", 64) for number in range(self.nodes))
        for number in range(self.templates):
            name, namespace = f"data-{number}", self.namespace(number)
            yield b.claim(name, name, namespace=namespace)
            yield b.volume(name, ZONE, "z0", claimRef={"namespace": namespace, "name": name})

    def changed(self, number):
        return b.volume(f"new-{number}", ZONE, "z0", "spare")

    def running(self, number):
        return {"volumes": b.mounting(f"data-{number}")}

    def claims(self):
        return [b.claim("data")]


class LocalVolumes(Usual):
    """Four free volumes on each node."""

    def objects(self):
        yield b.storage_class(provisioner="kubernetes.io/no-provisioner")
        yield from map(self.changed, range(4 * self.nodes))

    def changed(self, number):
        return b.volume(f"disk-{number}", HOST, f"node-{number % self.nodes}", csi=None)

    claims = Volumes.claims


class Quotas(Usual):
    """Each namespace has 20 quotas and a LimitRange."""

    namespaces = 1500

    def objects(self):
        yield from map(self.changed, range(20 * self.namespaces))
        for number in range(self.namespaces):
            yield b.limit_range(namespace=self.namespace(number), default={"cpu": "8"})

    def changed(self, number):
        hard = {"pods": 5000, "requests.cpu": "9000", "requests.memory": "90Ti", "services": 9}
        name = f"q{number // self.namespaces % 20}"
        return b.quota(hard, {"pods": number % 999}, name, self.namespace(number))


SHAPES = {each.__name__.lower(): each for each in (Usual, *Usual.__subclasses__())}
