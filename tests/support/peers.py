"""Gateways that hear each other."""

TOKEN = "the gateways' secret"


def address_of(peer):
    return getattr(peer, "admin_url", peer.url).removeprefix("http://")


def await_fleet(fronts, heard, gateways=None):
    for front in fronts:
        front.until(lambda f=front: counts(f) == (heard, gateways or heard))


def counts(front):
    return front.metric("davit_gateways_heard"), front.metric("davit_gateways")
