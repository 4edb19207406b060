"""restow install"""

from restow.cli.flags import DEFAULT_KUBE, KubeFlags
from restow.cli.output import Output, print_json, print_table, print_warning


async def install(
    *,
    dry_run: bool = False,
    check: bool = True,
    output: Output = "table",
    hub: KubeFlags = DEFAULT_KUBE,
) -> None:
    """Add Restow's APIs to a hub, or bring them up to date. Those of Karmada are left alone.

    Parameters
    ----------
    dry_run
        Print the manifests, and contact no cluster.
    check
        Refuse a cluster that would run the workloads itself.
    """
    import json

    import yaml

    from restow.admin import install as installing

    if dry_run:
        manifests = json.loads(json.dumps(installing.manifests()))  # or YAML would use anchors
        if output == "json":
            print_json({"apiVersion": "v1", "kind": "List", "items": manifests})
        else:
            print(yaml.safe_dump_all(manifests, sort_keys=False), end="")
        return
    async with hub.connect() as api:
        installed = await installing.install(api, check=check)
    if output == "json":
        print_json([{"api": name, "outcome": how} for name, how in installed.outcomes.items()])
    else:
        print_table(("api", "outcome"), installed.outcomes.items())
    for warning in installed.warnings:
        print_warning(warning)
