"""Kubeconfigs as people save them."""

from pathlib import Path

import pytest

from restow.kube import kubeconfig
from restow.kube.kubeconfig import load_connection
from restow.model.errors import InputError

CONFIG = """\
current-context: prod
contexts: [{name: prod, context: {cluster: prod, user: me, namespace: shop}}]
users: [{name: me, user: {token: abc, exec: null}}]
clusters:
- name: prod
  cluster:
    server: https://prod.test
    certificate-authority-data: aGVsbG8gd29ybGQ=
"""


@pytest.fixture
def saved(tmp_path):
    def save(old="", new=""):
        (tmp_path / "config").write_text(CONFIG.replace(old, new))
        return tmp_path / "config"

    return save


def test_base64_may_be_wrapped(saved):
    found = load_connection(saved("aGVsbG8g", "|\n      aGVsbG8g\n      "))
    assert (found.server.certificate_authority_data, found.namespace) == (b"hello world", "shop")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("aGVsbG8gd29ybGQ=", "DATA+OMITTED", "kubectl config view --raw"),
        ("abc", "REDACTED", "kubectl config view --raw"),
        ("abc", "12345", r"users\[0\].user.token: Expected `str`, got `int`; put it in quotes"),
        ("aGVsbG8gd29ybGQ=", "ca.crt", "certificate-authority-data: Invalid base64"),
    ],
)
def test_a_bad_kubeconfig_is_named_with_the_cause(saved, old, new, message):
    with pytest.raises(InputError, match=f"config: .*{message}"):
        load_connection(saved(old, new))


def test_an_empty_flag_is_no_flag(saved, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(saved()))
    assert load_connection(Path("")).server.server == "https://prod.test"


def test_in_a_pod_the_namespace_is_the_pods(tmp_path, monkeypatch):
    (tmp_path / "namespace").write_text("tools")
    monkeypatch.setattr(kubeconfig, "_POD_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    assert load_connection().namespace == "tools"
