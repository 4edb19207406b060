"""Wait for a binding's conditions."""

from restow.kube.resources import BINDINGS


def conditions(tree):
    return {each["type"]: each for each in tree["status"].get("conditions", ())}


async def wait_for_condition(stage, type, status, name="web-deployment", saying=""):
    """The binding's condition of this type, once it has this status and says this."""

    def holds(binding):
        condition = conditions(binding)[type]
        return condition["status"] == status and saying in condition["message"]

    return conditions(await stage.wait(BINDINGS, name, holds=holds))[type]
