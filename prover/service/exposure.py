"""What other users or machines could reach is refused, unless its flag is given."""

import ipaddress

from prover.errors import InputError


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def require_private_http(host: str, has_tls: bool, may_expose: bool, remedy: str) -> None:
    if not (is_loopback(host) or has_tls or may_expose):
        cause = "so without TLS the network would see the token and the witnesses"
        raise InputError(f"{host} is not loopback, {cause}: {remedy}")


def require_private_cluster(address: str | None, may_expose: bool) -> None:
    """Even on loopback: Dask lets every user in, and its clients unpickle what they are sent."""
    if not (address is None or address.startswith("tls://") or may_expose):
        cause = "whoever reaches it could read the witnesses, and run code as you"
        remedy = "give it TLS and write tls://, or if so meant, add --cluster-expose-unauthenticated"
        raise InputError(f"--cluster {address} has no TLS, so {cause}: {remedy}")
