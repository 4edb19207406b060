"""Which proxy leads to an API server, by the rules of Go's programs."""

import ipaddress
from contextlib import suppress
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from yarl import URL

from restow.model.errors import InputError
from restow.runtime.address import is_loopback


def proxy_for(url: URL, configured: str = "") -> str | None:
    proxy = configured or _from_environment(url)
    if not proxy:
        return None
    scheme, has_scheme, _ = proxy.partition("://")
    if has_scheme and scheme not in ("http", "https"):
        raise InputError(f"a {scheme} proxy is not supported; use an HTTP proxy or a tunnel")
    return proxy if has_scheme else f"http://{proxy}"


def _from_environment(url: URL) -> str | None:
    host, proxies = url.host or "", getproxies_environment()
    exceptions = [each.strip() for each in proxies.get("no", "").split(",")]
    names = {"no": ",".join(each.removeprefix("*") for each in exceptions)}
    direct = (
        is_loopback(host)
        or "*" in exceptions
        or proxy_bypass_environment(f"{host}:{url.port}", names)
        or any(_is_within(host, each) for each in exceptions)
    )
    return None if direct else proxies.get(url.scheme)


def _is_within(host: str, network: str) -> bool:
    """Clusters list their Service range in NO_PROXY, and Python's own rules know no ranges."""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    return False
