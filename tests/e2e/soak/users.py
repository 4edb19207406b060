"""The hub's users during a soak: they scale, submit work, and make and delete things."""

import asyncio
import itertools
import time
from contextlib import asynccontextmanager, suppress

from restow.kube.cache import Cache, watching
from restow.kube.errors import KubeError
from restow.kube.listing import Scope, list_objects
from restow.kube.resources import BINDINGS, CLAIMS, DEPLOYMENTS, POLICIES
from restow.model.meta import Condition, Key, Object, is_true
from restow.model.view import View, decode
from restow.runtime.tasks import running
from restow.sandbox import story
from restow.sandbox.processes import until
from tests.e2e.manifests import JOBS, claim, has_condition, selector
from tests.e2e.soak.gangs import GANGS
from tests.e2e.soak.workloads import Workload, deployment, new_work
from tests.sandbox.disruptions import back_up_hub, restore_hub

KINDS = DEPLOYMENTS, CLAIMS, JOBS, GANGS
MOST_PASSING, MOST_WORK = 3, 6


class _Status(View):
    conditions: tuple[Condition, ...] = ()


class _Conditioned(Object):
    status: _Status = _Status()


async def insist(request):
    """Repeat a request until it gets through, as its API server may be restarting."""

    async def attempt():
        with suppress(KubeError):
            return [await request()]

    return (await until(attempt, "a request to get through"))[0]


class Users:
    def __init__(self, fleet, witness, random):
        self._fleet, self._hub, self._witness, self._random = fleet, fleet.hub.api, witness, random
        self.workloads = [
            Workload(name, witness, min_ready_seconds)
            for name, min_ready_seconds in {"a": 0, "b": 0, "c": 2, "d": 2}.items()
        ]
        self.work = {}
        """All that was ever submitted, by key."""
        self._wanted = {}
        """The manifests that should be on the hub besides `workloads`, by (resource, key)."""
        self._deleted_claims, self._passing = set(), []
        self._passing_numbers = itertools.count()
        self._writing, self._deleting = asyncio.Lock(), True

    @asynccontextmanager
    async def watching_work(self):
        caches = [Cache(self._hub, resource, _Conditioned) for resource in (JOBS, GANGS)]
        for cache in caches:
            cache.subscribe(self._see_work)
        async with watching(*caches):
            yield

    def _see_work(self, _, new):
        if new and any(is_true(new.status.conditions, each) for each in ("Complete", "Succeeded")):
            work = self.work[new.metadata.key]
            work.first_complete_at = min(work.first_complete_at, time.time())

    async def begin(self):
        await self.allow(self._fleet.members)
        claims = {"resourceSelectors": [selector(CLAIMS)], "placement": {}}
        await self._add(POLICIES, {"metadata": Key("default", "claims")._asdict(), "spec": claims})
        await self._add(CLAIMS, claim(Key("default", "kept")))
        for workload in self.workloads:
            await self._apply(DEPLOYMENTS, workload.ask(6))
        await until(lambda: all(each.settled for each in self.workloads), "the first placement")

    @asynccontextmanager
    async def busy(self):
        async with running(self._keep(self._scale, 0.2, 2), self._keep(self._submit, 0.5, 2)):
            yield
            await self._writing.acquire()  # no write is cut short
        self._writing.release()

    async def allow(self, members):
        """Let everything but claims run in these members only."""
        placement = story.POLICY["spec"]["placement"] | {
            "clusterAffinity": {"clusterNames": [*members]}
        }
        selectors = [selector(each) for each in (DEPLOYMENTS, JOBS, GANGS)]
        spec = {"resourceSelectors": selectors, "placement": placement}
        await self._apply(POLICIES, story.POLICY | {"spec": spec})

    @asynccontextmanager
    async def deleting_nothing(self):
        """A deletion that a restore undoes, or that an unjoined member misses, leaves a copy."""
        async with self._writing:
            self._deleting = False
        await self.see_no_orphan()
        yield
        self._deleting = True

    @asynccontextmanager
    async def forgotten_by_the_hub(self):
        """The hub is restored to the start of the block. Users then apply what it has lost."""
        async with self.deleting_nothing():
            async with self._writing:
                snapshot = await back_up_hub(self._fleet)
                saved = set(self._wanted)
                replicas = {workload: workload.asked for workload in self.workloads}
            yield
            async with self._writing:
                await self._add(CLAIMS, claim(Key("default", f"late-{snapshot.stem}")))
                await until(lambda: self._has_copy(CLAIMS, f"late-{snapshot.stem}"), "a late claim")
                for workload, asked in replicas.items():
                    workload.ask(asked)
                await restore_hub(self._fleet, snapshot)
                lost = [each for each in self._wanted if each not in saved]
                newest = await self._add_passing()
            # By then the propagator has had its chance to delete what the hub has lost.
            await self._see_applied(DEPLOYMENTS, newest)
            for resource, key in lost:
                await self._apply(resource, self._wanted[resource, key])
            for resource, key in lost:
                await self._see_applied(resource, key)

    async def see_everything_settled(self):
        await until(lambda: all(each.settled for each in self.workloads), "every replica")
        await until(lambda: not self.unfinished(), "all work to be complete")
        await self.see_no_orphan()
        for resource, key in self._all():
            if resource in (DEPLOYMENTS, CLAIMS):
                await self._see_applied(resource, key)

    async def see_no_orphan(self):
        await until(lambda: insist(self._has_no_orphan), "orphans to go")

    async def orphans(self):
        """(cluster, kind, name) of each copy or binding that has no resource on the hub."""
        found = set()
        for resource in KINDS:
            copies = {
                (name, resource.kind, each)
                for name, member in self._fleet.members.items()
                for each in await _names(member.api, resource)
            }
            found |= {
                each for each in copies if (resource, Key("default", each[2])) not in self._all()
            }
        bindings = await _names(self._hub, BINDINGS)
        owners = {binding_key(resource, key).name for resource, key in self._all()}
        return found | {("hub", BINDINGS.kind, name) for name in bindings - owners}

    def breaches(self):
        for workload in self.workloads:
            yield from workload.breaches()
        for member, key in sorted(self._witness.deleted_claims):
            if key not in self._deleted_claims:
                yield f"the claim {key} was deleted in {member}, but not on the hub"
        for work in self.work.values():
            yield from work.breaches(self._witness)

    def unfinished(self):
        return [work for work in self.work.values() if not self._is_over(work)]

    def _all(self):
        return self._wanted.keys() | {(DEPLOYMENTS, each.key) for each in self.workloads}

    def _is_over(self, work):
        return work.first_complete_at <= time.time() and work.is_done(self._witness, time.time())

    async def _has_no_orphan(self):
        return not await self.orphans()

    async def _has_copy(self, resource, name):
        members = self._fleet.members.values()
        return any([await each.api.find(resource, Key("default", name)) for each in members])

    async def _see_applied(self, resource, key):
        async def is_applied():
            raw = await self._hub.find(BINDINGS, binding_key(resource, key))
            return raw and has_condition(decode(raw, dict), "FullyApplied")

        await until(is_applied, f"{resource.kind} {key} to be applied")

    async def _keep(self, step, *pause):
        while True:
            async with self._writing:
                await step()
            await asyncio.sleep(self._random.uniform(*pause))

    async def _scale(self):
        workload = self._random.choice(self.workloads)
        await self._apply(DEPLOYMENTS, workload.ask(self._random.randint(1, 12)))
        if self._deleting and self._passing and self._random.random() < 0.5:
            key = self._passing.pop(self._random.randrange(len(self._passing)))
            self._deleted_claims.add(key)
            await self._delete(DEPLOYMENTS, key)
            await self._delete(CLAIMS, key)
        elif len(self._passing) < MOST_PASSING:
            await self._add_passing()

    async def _add_passing(self):
        key = Key("default", f"passing-{next(self._passing_numbers)}")
        await self._add(DEPLOYMENTS, deployment(key.name, 1))
        await self._add(CLAIMS, claim(key))
        self._passing.append(key)
        return key

    async def _submit(self):
        """Finished work stays for a while, to meet some faults too."""
        present = [work for work in self.work.values() if (work.resource, work.key) in self._wanted]
        over = [work for work in present if self._is_over(work)]
        if self._deleting and len(over) > MOST_WORK:
            await self._delete(over[0].resource, over[0].key)
        if len(present) - len(over) < MOST_WORK:
            work = new_work(len(self.work), self._random)
            self.work[work.key] = work
            await self._add(work.resource, work.manifest)

    async def _add(self, resource, manifest):
        self._wanted[resource, Key(**manifest["metadata"])] = manifest
        await self._apply(resource, manifest)

    async def _apply(self, resource, manifest):
        await insist(lambda: self._hub.apply(resource, manifest, manager="user"))

    async def _delete(self, resource, key):
        del self._wanted[resource, key]
        await insist(lambda: self._hub.delete(resource, key))


def binding_key(resource, key):
    return Key(key.namespace, f"{key.name}-{resource.kind.lower()}")


async def _names(api, resource):
    found = await list_objects(api, resource, Object, Scope("default", labels="!malformed"))
    return {each.metadata.name for each in found}
