"""Where a member's estimator is: by annotation, by ExternalName Service, or by DNS name."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

from restow.model.cluster import ESTIMATOR_ANNOTATION, SYSTEM_NAMESPACE
from restow.model.errors import InputError, blaming
from restow.model.meta import Key, Object
from restow.model.view import View
from restow.runtime.address import Address, parse_address

USUAL_PORT = 10352

_LONGEST_NAME = 63


class _Port(View):
    port: int = 0
    target_port: int | str = 0


class _ServiceSpec(View):
    type: str = ""
    external_name: str = ""
    ports: tuple[_Port, ...] = ()


class Service(Object):
    spec: _ServiceSpec = _ServiceSpec()


class Location(NamedTuple):
    addresses: tuple[Address, ...]
    guessed: bool = False
    """True if no annotation or Service names an estimator, so that there may be none."""


@dataclass(frozen=True, slots=True)
class Naming:
    namespace: str = SYSTEM_NAMESPACE
    prefix: str = "karmada-scheduler-estimator"
    port: int = USUAL_PORT

    def service(self, cluster: str) -> Key:
        name = f"{self.prefix}-{cluster}"
        if len(name) > _LONGEST_NAME:  # the member's chart shortens it in the same way
            name = f"{name[:54]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        return Key(self.namespace, name)

    def locate(self, cluster: str, annotation: str, service: Service | None) -> Location:
        if annotation:
            with blaming(ESTIMATOR_ANNOTATION):
                return Location((parse_address(annotation.strip()),))
        key = self.service(cluster)
        if service is None or service.spec.type != "ExternalName":
            stem = f"{key.name}.{key.namespace}.svc"
            hosts = (f"{stem}.cluster.local", stem)
            return Location(tuple(Address(host, self.port) for host in hosts), service is None)
        for each in service.spec.ports:
            if each.port == self.port and isinstance(each.target_port, int):
                address = Address(service.spec.external_name, each.target_port or each.port)
                return Location((address,))
        raise InputError(f"Service {key} has no port {self.port} with a number as its targetPort")
