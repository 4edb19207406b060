import pytest

from tests.deploy.installers import INSTALLATIONS, render_both
from tests.deploy.pods import mounted_files

CLIENT = {
    "--kubeconfig": "hub",
    "--scheduler-estimator-ca-file": "ca",
    "--scheduler-estimator-cert-file": "certificate",
    "--scheduler-estimator-key-file": "key",
}
SERVER = {
    "--kubeconfig": "member",
    "--grpc-client-ca-file": "ca",
    "--grpc-auth-cert-file": "certificate",
    "--grpc-auth-key-file": "key",
}


def pods_of(objects):
    specs = (each["spec"]["template"]["spec"] for each in objects if each["kind"] == "Deployment")
    return {spec["containers"][0]["name"]: spec for spec in specs}


def flags_of(pod):
    return dict(flag.split("=", 1) for flag in pod["containers"][0]["command"][2:])


def files_read(pod, secrets):
    """What each flag that names a file finds in it. The pod must see no other file."""
    files = mounted_files(pod, secrets)
    read = {flag: files.pop(path) for flag, path in flags_of(pod).items() if path.startswith("/")}
    assert files == {}
    return read


@pytest.mark.parametrize("name", INSTALLATIONS)
def test_the_charts_use_the_secrets_and_leases_of_each_installer(render, name):
    installation = INSTALLATIONS[name]
    objects = render_both(render, installation)
    pods = pods_of(objects)
    read = {program: files_read(pod, installation.secrets) for program, pod in pods.items()}
    assert read == {"scheduler": CLIENT, "descheduler": CLIENT, "estimator": SERVER}
    for flags in map(flags_of, (pods["scheduler"], pods["descheduler"])):
        leases = flags.get("--leader-elect-resource-namespace", "karmada-system")
        assert leases == installation.lease_namespace
        assert flags["--scheduler-estimator-service-namespace"] == "karmada-system"
    assert {"Certificate", "Issuer", "ClusterRole"}.isdisjoint(each["kind"] for each in objects)


def test_without_an_installer_the_hub_chart_takes_the_kubeconfigs_of_the_manifests(render):
    client = "estimatorClient.secret=karmada-scheduler-scheduler-estimator-client-cert"
    pods = pods_of(render("restow-hub", "restow", "mode=karmada", client))
    secrets = INSTALLATIONS["manifests"].secrets
    assert [files_read(pod, secrets) for pod in pods.values()] == [CLIENT, CLIENT]


def test_secrets_that_are_named_outrank_the_installers(render):
    tls = {"ca.crt": "ca", "tls.crt": "certificate", "tls.key": "key"}
    secrets = {"own": {"a": "hub", "b": "member"}, "pair": tls}
    given = "karmada.installer=helm,{0}.kubeconfigSecret=own,{0}.kubeconfigKey={1},{2}.secret=pair"
    hub = render(
        "restow-hub", "restow", "mode=karmada", given.format("scheduler", "a", "estimatorClient")
    )
    member = render(
        "restow-member", "m1", "clusterName=m1", given.format("estimator", "b", "estimator.tls")
    )
    assert files_read(pods_of(hub)["scheduler"], secrets) == CLIENT
    assert files_read(pods_of(member)["estimator"], secrets) == SERVER
