import io
import json
import tracemalloc

import pytest
import yaml

from restow.manifests.files import each_manifest, read_manifests, read_trees
from restow.model.errors import InputError
from restow.model.meta import Object

ONE = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "é", "labels": {"a": "1"}}}
TWO = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "two"}, "spec": None}
LIST = {"apiVersion": "v1", "kind": "List", "items": [ONE, TWO]}
BARE = [{k: v for k, v in pod.items() if k not in ("apiVersion", "kind")} for pod in (ONE, TWO)]

FORMS = {
    "documents": f"# pods\n---\n{yaml.dump(ONE)}---\n# nothing\n---\n{yaml.dump(TWO)}---\n",
    "YAML list": yaml.dump(LIST, allow_unicode=True),
    "JSON list": json.dumps(LIST, indent=2, ensure_ascii=False),
    "JSON array": json.dumps([ONE, TWO]),
    "JSON stream": f"{json.dumps(ONE, indent=1)}\n{json.dumps(TWO)}\n",
    "JSON documents": f"{json.dumps(ONE)}\n---\n{json.dumps(TWO)}\n",
    "typed list": json.dumps({"apiVersion": "v1", "kind": "PodList", "items": BARE}),
    "typed YAML list": yaml.dump({"apiVersion": "v1", "kind": "PodList", "items": BARE}),
    "half-typed list": yaml.dump(LIST | {"kind": "PodList", "items": [BARE[0], TWO]}),
    "nested lists": yaml.dump(LIST | {"items": [LIST | {"items": [ONE]}, None, TWO]}),
    "empty lists": yaml.dump_all([LIST | {"items": None}, LIST, LIST | {"items": []}]),
    "JSON lines": f"{json.dumps(ONE)}\n{json.dumps(TWO)}\n",
    "JSON by hand": json.dumps(LIST)[:-1] + ",}  # a stray comma\n",
    "directive": f"%YAML 1.2\n--- # first\n{yaml.dump(ONE)}...\n---\n{yaml.dump(TWO)}",
    "flow YAML": yaml.dump(LIST, default_flow_style=True),
}


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8", newline="\n"):
        file = tmp_path / "input.yaml"
        file.write_text(text, encoding=encoding, newline=newline)
        return file

    return save


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_every_way_to_save_objects_reads_the_same(saved, form, encoding, newline):
    manifests = read_manifests([saved(FORMS[form], encoding, newline)])
    assert [manifest.tree() for manifest in manifests] == [ONE, TWO]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2027-01-02", "2027-01-02"),
        ("1:30", "1:30"),
        ("0644", 420),
        ("0x10", 16),
        ("1e3", 1000),
        ("0.5", 0.5),
        ("1Gi", "1Gi"),
        ("yes", True),
        ("'yes'", "yes"),
        ("~", None),
        ("=", "="),
        ("!!str 5", "5"),
        ("9007199254740993", 9007199254740993),
        (
            "[0X1F, 0o17, 08, 1_000, 1., .5, 1.10, ._5, _1]",
            [31, 15, 8, 1000, 1, 0.5, 1.1, "._5", "_1"],
        ),
        ("[Y, Off, yEs, NULL, ! 1, !!int '1']", [True, False, "yEs", None, "1", 1]),
        ("{1.0: a, on: b, 010: c, 'no': d}", {"1": "a", "true": "b", "8": "c", "no": "d"}),
        ("{a: 1, a: 1}", {"a": 1}),
        ("{a: 2, <<: {a: 1}}", {"a": 1}),
        ("{<<: [{a: 1}, {a: 2, b: 2}], <<: {c: 3}}", {"a": 1, "b": 2, "c": 3}),
        ("{'<<': 1}", {"<<": 1}),
        ("[&x {a: 1, b: 1}, {<<: *x, b: 2}]", [{"a": 1, "b": 1}, {"a": 1, "b": 2}]),
    ],
)
def test_yaml_values_are_typed_as_kubectl_types_them(saved, text, value):
    assert read_trees(saved(f"value: {text}")) == [{"value": value}]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: Pod", "line 1: apiVersion: missing"),
        ("apiVersion: v1\nkind: List\nitems: [{metadata: {}}]", r"items\[0\]: kind: missing"),
        ("just words", "line 1: not a Kubernetes object"),
        ("a: 1\nb: [\n", "line 3: "),
        ('{"a": 1,\n "b": 2 "c": 3}', "line 2: JSON is malformed"),
        ('{"items": [\n{"a": 1},\n', "line 3: Input data was truncated"),
        ("apiVersion: v1\nitems:\n- {apiVersion: v1, kind: Pod}\n", "line 1: kind: missing"),
        ("{apiVersion: v1, kind: List, items: [{kind: Deployment}]}", "apiVersion: missing"),
        ("---\n\n---\na: {b: 1, b: 2}", "line 4: the key 'b' appears twice with different values"),
        ("\n\na: \0", "line 3: control characters"),
        ("{apiVersion: v1, kind: List, items: [" * 15 + "]}" * 15, "within more than 10 lists"),
        ("{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}", "kubectl kustomize"),
        ("kind: A\nkind: B", "line 2: the key 'kind' appears twice"),
        ("replicas: {{ .Values.replicas }}", "line 1: a key must be text"),
        ("a: &a [*a]", "line 1: no anchor named 'a'"),
        ("a: " + "[" * 300, "nested deeper than 200 levels"),
        ("b: " + "[" * 100_000, "line 1: .*nest"),
        ('{"a":' * 100_000, "nested deeper than 200 levels"),
        (BOMB, "aliases repeat more than"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_named_with_the_cause(saved, text, message):
    with pytest.raises(InputError, match=f"input.yaml: .*{message}"):
        read_manifests([saved(text)])


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.yaml: No such file"):
        read_manifests([tmp_path / "gone.yaml"])


def test_a_null_field_is_an_absent_one(saved):
    [pod] = read_manifests([saved("{apiVersion: v1, kind: Pod, metadata: {name: a, labels: }}")])
    assert pod.view(Object).metadata.labels == {}


def test_a_wrong_field_is_named_with_its_file_and_object(saved):
    text = "{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: b, labels: {v: 1}}}"
    [pod] = read_manifests([saved(text)])
    with pytest.raises(InputError, match=r"input.yaml: Pod b/a: metadata.labels\['v'\].*in quotes"):
        pod.view(Object)


def test_a_bad_document_item_or_file_does_not_stop_the_others(saved, tmp_path):
    listed = json.dumps(LIST | {"items": [{"metadata": {"name": 1}}, TWO]})
    file, bad = saved(f"a: [\n---\n{BOMB}---\n{yaml.dump(ONE)}---\n{listed}"), []
    manifests = read_manifests([tmp_path / "gone", file], bad.append)
    assert [manifest.name for manifest in manifests] == ["é", "two"]
    assert [str(error).split(": ")[-1][:14] for error in bad] == [
        "No such file o",
        "did not find e",
        "aliases repeat",
        "Expected `str`",
    ]


def test_the_documents_of_a_file_share_the_limit_on_aliases(saved):
    small = "".join(BOMB.splitlines(keepends=True)[:15])
    assert len(read_trees(saved(small))) == 1
    with pytest.raises(InputError, match="aliases repeat more than"):
        read_trees(saved(f"{small}---\n" * 100))


def test_json_is_held_to_the_same_depth_as_yaml(saved):
    [pod] = read_manifests([saved(json.dumps(ONE)[:-1] + ', "x":' + "[" * 300 + "]" * 300 + "}")])
    with pytest.raises(InputError, match="Pod é: nested deeper than 200 levels"):
        pod.tree()


def test_a_whole_number_with_a_point_is_an_integer(saved):
    [pod] = read_manifests([saved(json.dumps(ONE | {"metadata": {"generation": 3.0}}))])
    assert pod.view(Object).metadata.generation == 3
    assert repr(pod.tree()["metadata"]) == "{'generation': 3}"


def test_another_encoding_is_refused_with_its_line(saved):
    with pytest.raises(InputError, match="line 2: not UTF-8 or UTF-16"):
        read_manifests([saved("kind: Pod\n# café\n", "latin-1")])


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with open(file := tmp_path / "sparse.json", "wb") as opened:
        opened.truncate(2**31 + 1)
    with pytest.raises(InputError, match="larger than 2 GiB"):
        read_manifests([file])


def test_a_folder_a_file_in_it_and_standard_input_are_each_read_once(saved, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(TWO).encode())))
    (tmp_path / "README.md").write_text("# not a manifest")
    (tmp_path / "folder.yaml").mkdir()
    manifests = read_manifests([saved(yaml.dump(ONE)), "-", tmp_path, "-"])
    assert [(one.name, one.source) for one in manifests] == [
        ("é", str(tmp_path / "input.yaml")),
        ("two", "standard input"),
    ]


@pytest.mark.parametrize("dump", [yaml.dump, lambda tree: json.dumps(tree, ensure_ascii=False)])
def test_a_long_list_takes_little_more_memory_than_its_file(saved, dump):
    text = dump(LIST | {"items": [ONE | {"data": "PAD 🙂"} for _ in range(100)]})
    file = saved(text.replace("PAD", "x" * 100_000))
    tracemalloc.start()
    try:
        assert sum(1 for _ in each_manifest([file])) == 100
        assert tracemalloc.get_traced_memory()[1] < 1.5 * file.stat().st_size
    finally:
        tracemalloc.stop()
