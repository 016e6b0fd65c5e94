"""Classification of network addresses as local or remote."""

import ipaddress
from urllib.parse import urlsplit

WILDCARD_ADDRESSES = frozenset({"0.0.0.0", "::"})


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_local_url(url: str) -> bool:
    """Return whether `url` points to this machine. A connection to a wildcard address is local too."""
    host = urlsplit(url).hostname or ""
    return is_loopback(host) or host in WILDCARD_ADDRESSES
