from restow.admin.install import install
from restow.interpreter.hub import CUSTOMIZATIONS, following, read_once
from restow.interpreter.operations import ApiKind, Operation, Tier
from restow.interpreter.tiers import Tiers
from restow.kube.api import connect
from restow.kube.resources import CRDS
from restow.model.meta import Key
from restow.sandbox.processes import until
from tests.interpreter.builders import CLONE_SET, customization_tree, definition

GADGET = {"apiVersion": "interpreter.example.com/v1", "kind": "Gadget"}
TARGET = ApiKind.of(GADGET)


async def test_a_hubs_changes_take_effect_without_a_restart(apiserver):
    api, gadget = apiserver.api, GADGET | {"spec": {"size": 5}}
    await install(api, check=False)
    await api.create(CUSTOMIZATIONS, customization_tree("gadgets", GADGET, GetReplicas="return 1"))

    async with following(api) as interpreter:

        async def count_is(expected):
            found = await interpreter.replicas(gadget)
            return (found and found.count) == expected

        assert await count_is(1)

        await api.apply(
            CUSTOMIZATIONS, customization_tree("gadgets", GADGET, GetReplicas="return 2")
        )
        await until(lambda: count_is(2), "the changed script")

        declared = customization_tree("traits", GADGET)
        declared["metadata"]["annotations"] = {"restow.dev/traits": "holdsData"}
        await api.create(CUSTOMIZATIONS, declared)

        async def holds_data():
            return interpreter.kind_traits(TARGET).holds_data

        await until(holds_data, "the declared trait")
        await api.delete(CUSTOMIZATIONS, Key("", "traits"))

        await api.create(CRDS, definition(GADGET, "gadgets", scale=".spec.size"))
        await read_once(apiserver.api, tiers := Tiers())
        assert tiers.implementation(TARGET, Operation.REPLICAS).tier is Tier.CUSTOMIZATION
        assert tiers.implementation(TARGET, Operation.REVISE).tier is Tier.SCALE

        await api.delete(CUSTOMIZATIONS, Key("", "gadgets"))
        await until(lambda: count_is(5), "the scale subresource")

        await api.delete(CRDS, Key("", "gadgets.interpreter.example.com"))
        await until(lambda: count_is(None), "no interpreter")


async def test_a_role_that_may_list_nothing_still_gets_the_catalog(apiserver):
    async with connect(apiserver.kubeconfig_for("nobody")) as api, following(api) as interpreter:
        assert (await interpreter.replicas(CLONE_SET | {"spec": {"replicas": 4}})).count == 4
