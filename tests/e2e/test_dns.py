"""dnsConfig, against moto's Route 53 and a real CoreDNS that serves a zone only when a test says so."""

import itertools
import shutil

import pytest

from support import unavailable, until
from support.certificates import ask, certificate, custom, tls_secret
from support.manifests import endpoint
from support.ports import free_port
from support.programs import Daemon

ADDRESS = "192.0.2.7"
MARKER = '"hyperpod-inference/owner=default/chat"'
CHAIN = certificate("*.shop.test", "*.sub.shop.test", "*.other.test")


class Zone:
    def __init__(self, amazon):
        self.route53 = amazon.client("route53")
        self.id = amazon.create_zone("shop.test")

    def records(self):
        sets = self.route53.list_resource_record_sets(HostedZoneId=self.id)["ResourceRecordSets"]
        return {
            (each["Name"].removesuffix(".shop.test."), each["Type"]): [
                record["Value"] for record in each["ResourceRecords"]
            ]
            for each in sets
            if each["Name"] != "shop.test."
        }

    def change(self, action, name, kind, value):
        record = {"Name": f"{name}.shop.test.", "Type": kind, "TTL": 60, "ResourceRecords": [{"Value": value}]}
        batch = {"Changes": [{"Action": action, "ResourceRecordSet": record}]}
        self.route53.change_resource_record_sets(HostedZoneId=self.id, ChangeBatch=batch)


@pytest.fixture
def zone(amazon):
    return Zone(amazon)


@pytest.fixture
def dns(keep, env, tmp_path):
    """The server's address, and a call that sets which names it knows, and the zone's name server."""
    if not shutil.which("coredns"):
        unavailable("needs coredns on PATH; scripts/test installs it")
    port, serials = free_port(), itertools.count(1)

    def publish(*names, server="ns.elsewhere.test"):
        lines = [
            f"@ 1 SOA ns admin {next(serials)} 1 1 1 1",
            f"@ 1 NS {server}.",
            *(f"{name} 1 A {ADDRESS}" for name in names),
        ]
        (tmp_path / "next").write_text("\n".join(lines) + "\n")
        (tmp_path / "next").rename(tmp_path / "zone")

    publish()
    (tmp_path / "Corefile").write_text(
        f"shop.test:{port} {{\nbind 127.0.0.1\nfile {tmp_path}/zone {{\nreload 100ms\n}}\n}}\n"
    )
    keep(Daemon("-conf", tmp_path / "Corefile", program="coredns", env=env))
    return f"127.0.0.1:{port}", publish


@pytest.fixture
def start(up, dns, amazon):
    def started(address=ADDRESS):
        machine = up("--public-address", address, "--dns-server", dns[0])
        machine.apply(tls_secret(CHAIN))
        return machine

    return started


def named(domain, zone, **annotations):
    annotations = {"davit.dev/tls-secret": "mine", **annotations}
    return endpoint(annotations=annotations, tlsConfig=custom(domain), dnsConfig={"hostedZoneId": zone.id})


def status_of(machine):
    return machine.endpoint()["status"].get("dnsStatus")


def test_the_old_name_stays_until_the_new_one_resolves_and_deletion_cleans_up(start, zone, dns):
    machine, publish = start(), dns[1]
    zone.change("CREATE", "a", "TXT", '"v=spf1 -all"')
    machine.serve(named("a.shop.test", zone))
    assert machine.await_condition("DnsReady", status="False", saying="does not resolve yet")["reason"] == "Pending"
    first = {("a", "A"): [ADDRESS], ("a", "TXT"): ['"v=spf1 -all"', MARKER]}
    assert zone.records() == first
    publish("a")
    machine.await_condition("DnsReady")

    machine.apply(named("b.shop.test", zone))
    machine.await_condition("DnsReady", status="False", saying="b.shop.test")
    machine.stop()
    machine = start()
    status = status_of(machine)
    assert (status["recordName"], status["previousRecordName"], status["dnsHealth"]) == (
        "b.shop.test",
        "a.shop.test",
        "Pending",
    )
    second = {("b", "A"): [ADDRESS], ("b", "TXT"): [MARKER]}
    assert zone.records() == first | second
    until(lambda: [ask(f"127.0.0.1:{machine.port}", f"{name}.shop.test", CHAIN) for name in "ab"] == [200, 200])
    publish("a", "b")
    machine.await_condition("DnsReady")
    assert zone.records() == second | {("a", "TXT"): ['"v=spf1 -all"']}
    assert "previousRecordName" not in status_of(machine)
    until(lambda: ask(f"127.0.0.1:{machine.port}", "a.shop.test", CHAIN) is None)

    machine.davit("delete", "iec/chat")
    assert zone.records() == {("a", "TXT"): ['"v=spf1 -all"']}
    until(lambda: "davit-names" not in machine.api.get("/api/v1/secrets").text)


def test_the_old_zone_keeps_its_record_until_the_delegation_has_moved(start, zone, dns, amazon):
    machine, publish, moved = start(), dns[1], Zone(amazon)
    publish("a")
    machine.apply(named("a.shop.test", zone))
    machine.await_condition("DnsReady")
    machine.apply(named("a.shop.test", moved))
    machine.await_condition("DnsReady", status="False", saying="does not resolve yet")
    assert zone.records() == moved.records() != {}
    assert status_of(machine)["previousHostedZoneId"] == zone.id
    publish("a", server=moved.route53.get_hosted_zone(Id=moved.id)["DelegationSet"]["NameServers"][0])
    machine.await_condition("DnsReady")
    assert zone.records() == {}

    machine.apply(endpoint())
    until(lambda: status_of(machine) is None)
    assert moved.records() == {}
    assert not machine.endpoint()["metadata"].get("finalizers")


def test_what_is_anothers_is_never_touched(start, zone):
    machine = start("gateway.example")
    zone.change("CREATE", "plain", "A", "192.0.2.1")
    zone.change("CREATE", "marked", "TXT", '"hyperpod-inference/owner=default/chat2"')
    zone.change("CREATE", "sub", "NS", "ns.elsewhere.test.")
    before = zone.records()
    for domain, saying in {
        "plain.shop.test": "plain.shop.test has a record that is not this endpoint's",
        "marked.shop.test": "marked.shop.test has a record that is not this endpoint's",
        "a.sub.shop.test": "hands sub.shop.test to other name servers",
        "a.other.test": "not in the zone shop.test",
    }.items():
        machine.serve(named(domain, zone))
        assert machine.await_condition("DnsReady", status="False", saying=saying)["reason"] == "Error"
        assert (status_of(machine)["managedByOperator"], machine.chat().status_code) == (False, 200)
    assert zone.records() == before

    # What HyperPod left for the same endpoint is taken over.
    zone.change("CREATE", "plain", "TXT", MARKER)
    machine.apply(named("plain.shop.test", zone))
    machine.await_condition("DnsReady", status="False", saying="does not resolve yet")
    del before["plain", "A"]
    assert zone.records() == before | {("plain", "CNAME"): ["gateway.example"], ("_owner.plain", "TXT"): [MARKER]}
    machine.davit("delete", "iec/chat")
    assert zone.records() == before


def test_a_record_that_cannot_be_removed_fails_the_deletion_with_a_way_out(start, zone, amazon):
    machine = start()
    machine.serve(named("a.shop.test", zone))
    machine.await_condition("DnsReady", status="False", saying="does not resolve yet")
    amazon.refuses = lambda call: call.command == "POST"
    machine.davit("delete", "iec/chat", "--wait=false")
    failed = machine.await_condition("DeletionFailed", saying="AccessDenied")
    assert "davit.dev/abandon-dns=true" in failed["message"]
    until(lambda: machine.pods() == [])
    way_out = {"metadata": {"annotations": {"davit.dev/abandon-dns": "true"}}}
    machine.patch(machine.path("inferenceendpointconfigs", "chat"), way_out).raise_for_status()
    until(lambda: machine.endpoint() is None)
    assert ("a", "A") in zone.records()
