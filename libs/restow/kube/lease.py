"""Leader election on a Lease, by the rules that client-go's programs follow too."""

import asyncio
import math
import socket
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import structlog
from prometheus_client import Gauge

from restow.kube.api import Api
from restow.kube.errors import ConflictError, KubeError, NotFoundError
from restow.kube.resources import LEASES, NAMESPACES
from restow.model.errors import InputError, RestowError
from restow.model.meta import Key, Object
from restow.model.view import Tree, View, decode
from restow.runtime.stalls import in_own_thread
from restow.runtime.tasks import running

log = structlog.get_logger()

_LEADING = Gauge("leader_election_master_status", "1 while this process leads.", ["name"])
_RESTOW = "_restow"
"""The suffix of every Restow process's holder identity."""
_SHARED = f"shared{_RESTOW}"
"""The holder identity that all processes use for a shared Lease."""


class LeaseLostError(RestowError):
    """Another process may be leading, so this one must not write."""


@dataclass(frozen=True, slots=True)
class Election:
    lease: Key
    duration: float = 15
    renew_deadline: float = 10
    retry_period: float = 2
    shared_lease: Key | None = None
    """A second Lease, which any of Restow's processes may hold, but no other program."""

    def __post_init__(self) -> None:
        if not 0 < self.retry_period < self.renew_deadline < self.duration:
            raise InputError(
                "--leader-elect-retry-period must be shorter than --leader-elect-renew-deadline, "
                "and that shorter than --leader-elect-lease-duration"
            )


class _Spec(View):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    renew_time: datetime | None = None
    lease_transitions: int = 0


class _Lease(Object):
    spec: _Spec = _Spec()


@asynccontextmanager
async def leading(api: Api, election: Election | None) -> AsyncIterator[None]:
    """Wait for the Lease, and hold it for the block. With no election, enter at once.

    When the Lease is lost, `api` refuses writes and the block ends with LeaseLostError.
    Another thread renews it, also while the event loop is busy, but not once that loop hangs.
    """
    if election is None:
        yield
        return
    candidates: list[_Candidate] = []

    def check() -> None:
        if not candidates:
            raise LeaseLostError(f"this process does not hold the Lease {election.lease} yet")
        for candidate in candidates:
            candidate.check()

    @asynccontextmanager
    async def holding(hangs: Callable[[], bool]) -> AsyncIterator[None]:
        # A separate client, so that renewals are not held up by other writes or `before_write`.
        async with Api(api.connection) as own, AsyncExitStack() as stack:
            identity = f"{socket.gethostname()}_{uuid.uuid4()}{_RESTOW}"
            wanted = [_Candidate(own, election, identity, hangs)]
            if election.shared_lease:
                shared = replace(election, lease=election.shared_lease)
                wanted.append(_Candidate(own, shared, _SHARED, hangs))
            for candidate in wanted:
                await candidate.acquire()
                stack.push_async_callback(candidate.release)
                await stack.enter_async_context(running(candidate.hold()))
            candidates.extend(wanted)
            yield

    api.before_write = check
    gauge = _LEADING.labels(election.lease.name)
    gauge.set(0)
    async with in_own_thread(holding):
        log.info("leading", lease=election.lease)
        gauge.set(1)
        try:
            yield
        finally:
            gauge.set(0)


async def holder_of(api: Api, lease: Key) -> str:
    """Who holds the Lease now, if the holder's clock agrees with ours."""
    spec = decode(await api.find(LEASES, lease) or b"{}", _Lease).spec
    renewed = spec.renew_time.timestamp() if spec.renew_time else 0
    return spec.holder_identity if time.time() < renewed + spec.lease_duration_seconds else ""


class _Candidate:
    def __init__(
        self, api: Api, election: Election, identity: str, hangs: Callable[[], bool]
    ) -> None:
        self._hangs = hangs
        self._api, self._election, self._identity = api, election, identity
        self._seen, self._seen_at = _Lease(), 0.0
        self._good_until = 0.0

    def check(self) -> None:
        if time.monotonic() >= self._good_until:
            raise LeaseLostError(f"lost the Lease {self._election.lease}; stopped writing")

    async def acquire(self) -> None:
        log.info("waiting to lead", lease=self._election.lease)
        while not await self._try(self._election.renew_deadline):
            await asyncio.sleep(self._election.retry_period)

    async def hold(self) -> None:
        while True:
            await asyncio.sleep(min(self._election.retry_period, self._left()))
            self.check()
            # One call that hangs, such as on a dead server of several, leaves time for another.
            await self._try(min(self._left(), self._election.renew_deadline / 2))

    async def release(self) -> None:
        self._good_until = 0
        if self._identity == _SHARED:
            return  # Other processes may still rely on a shared Lease, so it is left to expire.
        with suppress(KubeError, TimeoutError):
            async with asyncio.timeout(2):
                raw = await self._api.get(LEASES, self._election.lease)
                if decode(raw, _Lease).spec.holder_identity == self._identity:
                    await self._write(raw, {"holderIdentity": "", "leaseDurationSeconds": 1})

    def _left(self) -> float:
        return self._good_until - time.monotonic()

    async def _try(self, timeout: float) -> bool:
        if self._hangs():
            log.warning(
                "the event loop is blocked; not renewing the Lease", lease=self._election.lease
            )
            return False
        started = time.monotonic()
        try:
            async with asyncio.timeout(timeout):
                held = await self._take_or_renew()
        except ConflictError:
            return False
        except (KubeError, TimeoutError) as error:
            cause = str(error) or "no answer"
            log.warning("cannot write the Lease", lease=self._election.lease, error=cause)
            return False
        self._good_until = started + self._election.renew_deadline if held else 0
        return held

    async def _take_or_renew(self) -> bool:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec: Tree = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": math.ceil(self._election.duration),
            "renewTime": now,
        }
        raw = await self._api.find(LEASES, self._election.lease)
        if raw is None:
            await self._create(spec | {"acquireTime": now})
            return True
        lease = decode(raw, _Lease)
        # Clocks differ between machines, so a Lease ages by our clock, from when we saw it change.
        if lease.spec != self._seen.spec:
            self._seen, self._seen_at = lease, time.monotonic()
        if (holder := lease.spec.holder_identity) != self._identity:
            age = time.monotonic() - self._seen_at
            # A shared hold only keeps other programs, like Karmada's, off the Lease. It yields to
            # a Restow process that uses this Lease for its own election, which keeps them off too.
            if holder not in ("", _SHARED) and age < lease.spec.lease_duration_seconds:
                return self._identity == _SHARED and holder.endswith(_RESTOW)
            spec |= {"acquireTime": now, "leaseTransitions": lease.spec.lease_transitions + 1}
        await self._write(raw, spec)
        return True

    async def _create(self, spec: Tree) -> None:
        lease = {"metadata": self._election.lease._asdict(), "spec": spec}
        try:
            await self._api.create(LEASES, lease)
        except NotFoundError:
            namespace = {"metadata": {"name": self._election.lease.namespace}}
            await self._api.create(NAMESPACES, namespace)
            await self._api.create(LEASES, lease)

    async def _write(self, read: bytes, spec: Tree) -> None:
        """An update, as client-go's, so that a role written for Karmada's programs suffices."""
        lease = decode(read, dict)
        await self._api.replace(LEASES, lease | {"spec": lease.get("spec", {}) | spec})
