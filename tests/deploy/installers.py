"""The Secrets that each of Karmada's installers makes on the host, and what each key holds."""

from typing import NamedTuple

_TLS = {"ca.crt": "ca", "tls.crt": "certificate", "tls.key": "key"}
_PAIR = {"karmada.crt": "certificate", "karmada.key": "key"}
_ALL_CERTS = _PAIR | {"ca.crt": "ca", "ca.key": "the CA's key"}
_MEMBER = {"m1-kubeconfig": {"m1-kubeconfig": "member"}}


class Installation(NamedTuple):
    values: str
    secrets: dict
    lease_namespace: str = "karmada-system"


def _configs(prefix):
    names = (f"{prefix}-{program}-config" for program in ("scheduler", "descheduler"))
    return {name: {"karmada.config": "hub"} for name in names} | _MEMBER


def _of_helm(release):
    certs = _PAIR | {"server-ca.crt": "ca", "server-ca.key": "the CA's key"}
    return {f"{release}-kubeconfig": {"kubeconfig": "hub"}, f"{release}-cert": certs} | _MEMBER


NAMESPACE = "fleet"
INSTALLATIONS = {
    "manifests": Installation(
        "karmada.installer=manifests",
        _configs("karmada")
        | {
            "karmada-scheduler-scheduler-estimator-client-cert": _TLS,
            "karmada-descheduler-scheduler-estimator-client-cert": _TLS,
            "karmada-scheduler-estimator-cert": _TLS,
        },
    ),
    "helm": Installation("karmada.installer=helm", _of_helm("karmada")),
    "helm-named": Installation(
        "karmada.installer=helm,karmada.name=prod,karmada.leaseNamespace=locks",
        _of_helm("prod"),
        "locks",
    ),
    "operator": Installation(
        "karmada.installer=operator,karmada.name=karmada-demo",
        _configs("karmada-demo") | {"karmada-demo-cert": _ALL_CERTS},
    ),
    "operator-named": Installation(
        "karmada.installer=operator,karmada.name=prod",
        _configs("prod-karmada") | {"prod-karmada-cert": _ALL_CERTS},
    ),
    "karmadactl": Installation(
        "karmada.installer=karmadactl",
        _configs("karmada") | {"karmada-cert": _ALL_CERTS},
        NAMESPACE,
    ),
}


def render_both(render, installation):
    settings = installation.values
    hub = render("restow-hub", "restow", "mode=karmada", settings, namespace=NAMESPACE)
    return hub + render("restow-member", "m1", "clusterName=m1", settings, namespace=NAMESPACE)
