"""What a resource needs, in the form that its binding takes."""

from restow.interpreter.interpreter import Interpreter
from restow.model.view import Tree
from restow.policy.bindings import ReplicaDemand


async def demand_of(interpreter: Interpreter, tree: Tree) -> ReplicaDemand:
    """A workload of several components is placed whole, so it has no replicas to divide."""
    components = await interpreter.components(tree)
    if len(components) <= 1 and (replicas := await interpreter.replicas(tree)):
        return ReplicaDemand(replicas.count, replicas.requirements)
    return ReplicaDemand(components=tuple(each.in_binding() for each in components))
