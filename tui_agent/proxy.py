"""The one rule for which requests go through a proxy."""

import contextlib
import fnmatch
import ipaddress
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass


def proxy_for(url: str) -> str | None:
    """The proxy's address, or None to connect directly, as to this machine always."""
    parts, proxies = urlsplit(url), getproxies()
    host, place = (parts.hostname or "").rstrip("."), parts.netloc.rpartition("@")[2]
    address = proxies.get(parts.scheme) or proxies.get("all")
    exempt = f"localhost,*.localhost,127.0.0.0/8,::1,0.0.0.0,{proxies.get('no', '')}".split(",")
    if not address or proxy_bypass(place) or any(_covers(each.strip(), host) for each in exempt):
        return None
    return address if "://" in address else f"http://{address}"


def _covers(entry: str, host: str) -> bool:
    """Ranges and wildcards, which `proxy_bypass` does not know."""
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    return fnmatch.fnmatchcase(host, entry.lower())
