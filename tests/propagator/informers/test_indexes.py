"""The indexes may save work, and must never change an answer."""

from hypothesis import given
from hypothesis import strategies as st
from msgspec.json import encode

from restow.kube.listing import EVERYTHING
from restow.kube.resources import CLUSTER_OVERRIDE_POLICIES, DEPLOYMENTS, OVERRIDE_POLICIES
from restow.model.meta import Key, Object
from restow.model.policy import OverridePolicy
from restow.model.view import convert
from restow.policy.overrides.apply import selecting
from restow.policy.selection import Selectable
from restow.propagator.informers.policies import Policies, candidates_for
from restow.propagator.informers.resources import Kinds
from restow.propagator.objects import Kind, Ref, Stored
from tests.policy.builders import DEPLOYMENT

KIND = Kind("apps", "Deployment")
WORDS, OPTIONAL = st.sampled_from("ab"), st.sampled_from(["", "a", "b"])
LABELS = st.dictionaries(WORDS, OPTIONAL)
EXPRESSIONS = st.fixed_dictionaries(
    {
        "key": WORDS,
        "operator": st.sampled_from(["In", "In", "NotIn", "Exists", "DoesNotExist"]),
        "values": st.lists(OPTIONAL, max_size=2),
    }
)
BY_LABELS = {"matchLabels": LABELS, "matchExpressions": st.lists(EXPRESSIONS, max_size=2)}
SELECTORS = st.fixed_dictionaries(
    {"namespace": OPTIONAL},
    optional={"name": WORDS, "labelSelector": st.fixed_dictionaries({}, optional=BY_LABELS)},
).map(lambda selector: DEPLOYMENT | selector)
POLICY = st.tuples(OPTIONAL, st.lists(SELECTORS, max_size=2), st.lists(WORDS, max_size=2))
RESOURCE = st.tuples(WORDS, WORDS, LABELS)


@given(st.lists(st.tuples(POLICY, RESOURCE), max_size=8))
def test_after_any_edits_they_find_all_that_a_scan_finds(edits):
    policies = Policies(None, OVERRIDE_POLICIES, CLUSTER_OVERRIDE_POLICIES, OverridePolicy)
    resources = Kinds(None, EVERYTHING)
    resources.watch(DEPLOYMENTS)
    for version, ((home, selectors, members), (namespace, name, labels)) in enumerate(edits):
        meta = {"namespace": namespace, "name": name, "resourceVersion": str(version)}
        raw = encode({"metadata": meta | {"labels": labels}})
        resources.caches[KIND].changed(Stored(DEPLOYMENTS, Object, raw), deleted=False)
        spec = {"resourceSelectors": selectors, "targetCluster": {"clusterNames": members}}
        policy = convert({"metadata": meta | {"namespace": home}, "spec": spec}, OverridePolicy)
        policies.caches[bool(home)].changed(policy, deleted=False)

        for each in (item.metadata for item in resources.caches[KIND]):
            subject = Selectable("apps/v1", "Deployment", *each.key, each.labels)
            ref = Ref(KIND, Key(*each.key))
            for found in selecting(subject, policies):
                assert ref in candidates_for(found, resources)
                for member in found.spec.target_cluster.cluster_names or "a":
                    assert found in policies.candidates(ref, each.labels, member)
