import asyncio
import base64
import json
import ssl
import sys

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from yarl import URL

from restow.kube import credentials
from restow.kube.api import Api, connect, proxy_for
from restow.kube.errors import CredentialsError, UnreachableError
from restow.kube.kubeconfig import Connection, Server, User, load_connection
from restow.kube.resources import SERVICE_ACCOUNTS
from restow.model.errors import InputError
from restow.sandbox.pki import Authority
from restow.sandbox.processes import LOOPBACK


async def whoami(api):
    path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
    return json.loads(await api.request("POST", path, body=b"{}"))["status"]["userInfo"]["username"]


@pytest.fixture
def token_of(apiserver, namespace):
    async def issue(name):
        account = {"metadata": {"namespace": namespace, "name": name}}
        await apiserver.api.create(SERVICE_ACCOUNTS, account)
        path = SERVICE_ACCOUNTS.path(namespace, name, "token")
        return json.loads(await apiserver.api.request("POST", path, body=b"{}"))["status"]["token"]

    return issue


@pytest.fixture
def kubeconfig(apiserver, tmp_path):
    def write(user=None, cluster=None, encoding="utf-8"):
        config = yaml.safe_load(apiserver.kubeconfig.read_text())
        config["users"][0]["user"] = user or config["users"][0]["user"]
        config["clusters"][0]["cluster"] |= cluster or {}
        (tmp_path / "config").write_text(yaml.dump(config), encoding=encoding)
        return tmp_path / "config"

    return write


def plugin(file, script="", **settings):
    script = f"import os, sys\n{script}\nprint(open(sys.argv[1]).read())"
    command = {"command": sys.executable, "args": ["-c", script, file]}
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", **command, **settings}}


def answer(token, year=2020):
    status = {"token": token, "expirationTimestamp": f"{year}-01-01T00:00:00Z"}
    version = "client.authentication.k8s.io/v1"
    return json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": status})


async def test_a_kubeconfig_saved_by_powershell_works(kubeconfig):
    async with connect(kubeconfig(encoding="utf-16")) as api:
        assert await whoami(api) == "admin"


async def test_an_expired_plugin_token_is_replaced_and_a_failure_is_loud(
    kubeconfig, token_of, tmp_path
):
    file = tmp_path / "answer"
    async with connect(kubeconfig(plugin(str(file)))) as api:
        for name in ("first", "second"):
            file.write_text(answer(await token_of(name)))
            assert (await whoami(api)).endswith(name)
        file.unlink()
        with pytest.raises(CredentialsError, match="the plugin failed"):
            await whoami(api)


async def test_a_refused_token_file_is_read_again(kubeconfig, token_of, tmp_path):
    (tmp_path / "token").write_text("outdated")
    async with connect(kubeconfig({"tokenFile": "token"})) as api:
        with pytest.raises(Exception, match="Unauthorized"):
            await whoami(api)
        (tmp_path / "token").write_text(await token_of("rotated") + "\n")
        assert (await whoami(api)).endswith("rotated")


async def test_a_plugin_is_told_of_the_cluster_and_its_prompt_is_shown(
    kubeconfig, token_of, tmp_path, capfd, apiserver
):
    (file := tmp_path / "answer").write_text(answer(await token_of("me"), 2999))
    script = "print(os.environ['KUBERNETES_EXEC_INFO'], file=sys.stderr)"
    async with connect(kubeconfig(plugin(str(file), script, provideClusterInfo=True))) as api:
        assert (await whoami(api)).endswith("me")
    assert json.loads(capfd.readouterr().err)["spec"]["cluster"]["server"] == apiserver.api.address


async def test_a_missing_plugin_says_how_to_install_it(kubeconfig, tmp_path):
    user = plugin("", command=str(tmp_path / "login"), installHint="Ask the platform team.")
    async with connect(kubeconfig(user)) as api:
        with pytest.raises(CredentialsError, match=r"login is not installed\. Ask the platform"):
            await whoami(api)


async def test_many_calls_with_a_revoked_token_run_the_plugin_once(kubeconfig, token_of, tmp_path):
    file, good = tmp_path / "answer", answer(await token_of("me"), 2999)
    file.write_text(answer("revoked", 2999))
    script = (
        "runs = open(sys.argv[1] + '.runs', 'a')\n"
        f"if runs.tell(): open(sys.argv[1], 'w').write({good!r})\n"
        "runs.write('x')"
    )
    async with connect(kubeconfig(plugin(str(file), script))) as api:
        await asyncio.gather(*(whoami(api) for _ in range(20)))
    assert (tmp_path / "answer.runs").read_text() == "xx"


async def test_a_token_file_caught_empty_makes_no_call_anonymous(
    kubeconfig, token_of, tmp_path, monkeypatch
):
    monkeypatch.setattr(credentials, "_REREAD_AFTER", 0)
    (tmp_path / "token").write_text(await token_of("me"))
    async with connect(config := kubeconfig({"tokenFile": "token"})) as api:
        await whoami(api)
        (tmp_path / "token").write_text("")
        assert (await whoami(api)).endswith("me")
    async with connect(config) as api:
        with pytest.raises(CredentialsError, match="token is empty"):
            await whoami(api)


async def test_an_authority_need_not_be_a_root_and_may_have_comments(kubeconfig, apiserver):
    own = await asyncio.to_thread(ssl.get_server_certificate, (LOOPBACK, apiserver.port))
    data = base64.b64encode(f"# Zürich\n{own}".encode()).decode()
    async with connect(kubeconfig(cluster={"certificate-authority-data": data})) as api:
        assert await whoami(api) == "admin"


async def test_a_token_never_leaves_the_machine_in_plaintext(monkeypatch):
    async def echo(request):
        return web.Response(text=request.headers.get("Authorization", "none"))

    async with RawTestServer(echo, host=LOOPBACK) as server:
        connection = Connection(Server(str(server.make_url(""))), User(token="secret"))
        for near, seen in ((True, b"Bearer secret"), (False, b"none")):
            monkeypatch.setenv("no_proxy", "*")
            monkeypatch.setattr("restow.kube.api.is_loopback", lambda _, near=near: near)
            async with Api(connection) as api:
                assert await api.request("GET", "/") == seen


@pytest.mark.parametrize(
    ("server", "exceptions", "direct"),
    [
        ("10.96.0.1", "localhost, 10.96.0.0/12", True),
        ("10.112.0.1", "10.96.0.0/12", False),
        ("[fd00::1]", "fd00::/64", True),
        ("api.corp.test", "*.corp.test", True),
        ("api.corp.test:6443", "api.corp.test:6443", True),
        ("api.corp.test", "other.test,*", True),
        ("api.corp.test", "", False),
    ],
)
def test_no_proxy_means_what_it_does_to_kubectl(monkeypatch, server, exceptions, direct):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", exceptions)
    assert proxy_for(URL(f"https://{server}")) == (None if direct else "http://proxy.test:3128")


async def test_a_server_of_another_authority_is_refused(kubeconfig, tmp_path):
    other = base64.b64encode(Authority(tmp_path / "pki").certificate.read_bytes()).decode()
    async with connect(kubeconfig(cluster={"certificate-authority-data": other})) as api:
        with pytest.raises(UnreachableError, match="CERTIFICATE_VERIFY_FAILED"):
            await whoami(api)


def test_of_several_kubeconfigs_the_first_to_say_a_thing_wins(tmp_path, monkeypatch):
    for name in ("a", "b"):
        config = {
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name}}],
            "clusters": [{"name": name, "cluster": {"server": f"https://{name}.test"}}],
        }
        (tmp_path / name).write_text(json.dumps(config))
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'gone'}:{tmp_path / 'a'}:{tmp_path / 'b'}")
    assert load_connection().server.server == "https://a.test"
    assert load_connection(context="b").server.server == "https://b.test"
    with pytest.raises(InputError, match=r"contexts: none is named 'c' \(found: a, b\)"):
        load_connection(context="c")


def test_a_connection_prints_no_credential(kubeconfig):
    assert "hunter2" not in repr(load_connection(kubeconfig({"token": "hunter2"})))
