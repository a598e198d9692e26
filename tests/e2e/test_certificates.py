"""tlsConfig: certificates that Davit makes, reads from a Secret, or takes from moto's ACM."""

import json
import re

import pytest

from support import until
from support.amazon import objects_in
from support.certificates import KEY_PEM, ask, certificate, custom, presented, tls_secret
from support.manifests import core, endpoint

OWN = {"davit.dev/tls-secret": "mine"}


def status_of(home, name="chat"):
    return home.endpoint(name)["status"].get("tlsCertificate")


def request_certificate(amazon, domain):
    """A private one, which is issued at once and allows export."""
    authority = "arn:aws:acm-pca:us-east-1:123456789012:certificate-authority/12345678-1234-1234-1234-123456789012"
    return amazon.client("acm").request_certificate(DomainName=domain, CertificateAuthorityArn=authority)[
        "CertificateArn"
    ]


def test_a_generated_certificate_is_served_published_and_kept(up, amazon):
    machine, s3, domain = up(), amazon.client("s3"), "chat.default.localhost"
    machine.serve(endpoint(tlsConfig={"tlsCertificateOutputS3Uri": "s3://trust/certificates/"}))
    machine.await_condition("CertificateReady", saying=domain)
    machine.await_condition("CertificatePublished", status="False", saying="there is no bucket trust")
    s3.create_bucket(Bucket="trust")
    machine.await_condition("CertificatePublished", saying="s3://trust/certificates/")

    ((key, published),) = objects_in(s3, "trust").items()
    assert re.fullmatch(r"certificates/[0-9a-f]{12}/default-chat-\d+/chat-certificate-\d+\.pem", key)
    assert b"PRIVATE" not in published
    assert machine.get("configmaps", "chat-certificate")["data"]["ca.crt"] == published.decode()
    status = status_of(machine)
    assert (status["certificateHealth"], status["tlsCertificateS3Keys"]) == ("Valid", [key])
    until(lambda: ask(f"127.0.0.1:{machine.port}", domain, published) == 200)
    assert ask(f"127.0.0.1:{machine.port}", "other.default.localhost", published) is None
    assert machine.chat().status_code == 200

    machine.stop()
    machine = up()
    until(lambda: ask(f"127.0.0.1:{machine.port}", domain, published) == 200)
    assert status_of(machine) == status
    machine.apply(endpoint())
    until(lambda: status_of(machine) is None and machine.get("configmaps", "chat-certificate") is None)
    until(lambda: ask(f"127.0.0.1:{machine.port}", domain, published) is None)


def test_a_secrets_certificate_goes_from_expired_to_valid_while_the_model_serves(machine):
    address = f"127.0.0.1:{machine.port}"
    machine.serve(endpoint(annotations=OWN))
    assert machine.await_condition("CertificateReady", status="False", saying="the Secret mine")["reason"] == "NotFound"
    machine.apply(tls_secret(certificate("a.test", "*.a.test", days=-1)))
    machine.await_condition("CertificateReady", status="False", saying="expired at")
    assert (status_of(machine)["certificateHealth"], machine.chat().status_code) == ("Expired", 200)

    # As a file from another system might hold it.
    chain = certificate("a.test", "*.a.test", days=59)
    machine.apply(tls_secret(b"\xef\xbb\xbf" + (chain + KEY_PEM).replace(b"\n", b"\r\n")))
    assert machine.await_condition("CertificateReady")["reason"] == "Expiring"
    until(lambda: ask(address, "a.test", chain) == 200)
    assert machine.get("configmaps", "chat-certificate")["data"]["ca.crt"] == chain.decode()
    assert all(machine.events(f"Certificate{reason}") for reason in ("Expired", "Expiring", "Renewed"))

    machine.apply(endpoint(annotations=OWN | {"davit.dev/tls-domain": "b.test"}))
    machine.await_condition("CertificateReady", status="False", saying="does not cover b.test")
    assert ask(address, "a.test", chain) == 200
    wide = certificate("*.a.test", days=61)
    machine.apply(tls_secret(wide), endpoint(annotations=OWN | {"davit.dev/tls-domain": "X.a.test"}))
    assert machine.await_condition("CertificateReady", saying="x.a.test")["reason"] == "Valid"
    until(lambda: ask(address, "x.a.test", wide) == 200)


def test_a_domain_stays_with_its_first_holder_until_that_goes(machine):
    other, secret = machine.in_new_namespace(), tls_secret(certificate("a.test"))
    machine.apply(secret, endpoint(annotations=OWN, replicas=0))
    machine.await_condition("CertificateReady")
    other.apply(secret, endpoint(annotations=OWN, replicas=0))
    other.await_condition("CertificateReady", status="False", saying="another endpoint is served as a.test")
    machine.davit("delete", "iec/chat")
    other.await_condition("CertificateReady")


def test_one_from_acm_is_exported_once_and_removing_it_returns_to_a_generated_one(up, amazon):
    machine, acm = up(), amazon.client("acm")
    locked = acm.import_certificate(Certificate=certificate("a.test"), PrivateKey=KEY_PEM)["CertificateArn"]
    machine.serve(endpoint(tlsConfig=custom("a.test", locked)))
    machine.await_condition("CertificateReady", status="False", saying="allows export")

    arn = request_certificate(amazon, "a.test")
    amazon.refuses = lambda call: True
    machine.apply(endpoint(tlsConfig=custom("a.test", arn)))
    machine.await_condition("CertificateReady", status="False", saying="AccessDenied")
    amazon.refuses = lambda call: False
    machine.await_condition("CertificateReady", saying="a.test")
    assert status_of(machine)["certificateARN"] == arn
    leaf = acm.get_certificate(CertificateArn=arn)["Certificate"]
    until(lambda: presented(machine.port, "a.test") == leaf)
    machine.apply(endpoint(tlsConfig=custom("a.test", arn) | {"tlsCertificateOutputS3Uri": "s3://absent"}))
    machine.await_condition("CertificatePublished", status="False")
    # The locked one was tried again and again until it was replaced.
    exports = [call for call in amazon.calls if "Export" in call.headers.get("X-Amz-Target", "")]
    assert sum(arn.encode() in call.body for call in exports) == 1

    machine.apply(endpoint(tlsConfig={}))
    machine.await_condition("CertificateReady", saying="chat.default.localhost")


def test_every_use_of_the_operators_identity_needs_its_grant(tenant, operator, amazon, tmp_path):
    arn = request_certificate(amazon, "a.test")
    tls = custom("a.test", arn) | {"tlsCertificateOutputS3Uri": "s3://theirs"}
    tenant.apply(endpoint(replicas=0, tlsConfig=tls, dnsConfig={"hostedZoneId": "Z1"}))

    def restart(earlier, **granted):
        assert earlier is None or earlier.stop() == 0
        (tmp_path / "grants").write_text(json.dumps({tenant.namespace: granted}))
        return operator("--grants", tmp_path / "grants", **amazon.variables)

    running = restart(None)
    tenant.await_condition("CertificateReady", status="False", saying=".certificates")
    tenant.await_condition("DnsReady", status="False", saying=".zones")
    assert amazon.calls == []
    running = restart(running, certificates=[arn], domains=["*.test"])
    tenant.await_condition("CertificateReady")
    tenant.await_condition("CertificatePublished", status="False", saying=".buckets")
    assert all("CertificateManager" in call.headers["X-Amz-Target"] for call in amazon.calls)
    restart(running, certificates=[arn])
    tenant.await_condition("CertificateReady", status="False", saying=".domains")
    assert tenant.list("secrets", labelSelector="davit.dev/served-names") == []


@pytest.mark.parametrize(("controller", "has_group"), [("ingress.k8s.aws/alb", True), ("eks.amazonaws.com/alb", False)])
def test_aws_load_balancers_are_given_an_ingress_and_no_key_is_exported(
    tenant, operator, amazon, request, controller, has_group
):
    acm, elb, ec2, route53 = map(amazon.client, ("acm", "elbv2", "ec2", "route53"))
    arn = acm.import_certificate(Certificate=certificate("*.alb.test"), PrivateKey=KEY_PEM)["CertificateArn"]
    subnets = [subnet["SubnetId"] for subnet in ec2.describe_subnets()["Subnets"][:2]]
    (balancer,) = elb.create_load_balancer(Name=tenant.namespace, Subnets=subnets)["LoadBalancers"]
    zone = amazon.create_zone("alb.test")
    kind = core("IngressClass", "alb", apiVersion="networking.k8s.io/v1", spec={"controller": controller})
    service = core("Service", "gateway", spec={"ports": [{"name": "http", "port": 80}]})
    tenant.kubectl("apply", "-f", "-", stdin=json.dumps(kind) + json.dumps(service))
    request.addfinalizer(lambda: tenant.kubectl("delete", "ingressclass", "alb", "--ignore-not-found"))
    operator("--grant-all", "--gateways", "gateway", "--dns-server", "127.0.0.1:9", **amazon.variables)
    tenant.apply(endpoint(replicas=0, tlsConfig=custom("x.alb.test", arn), dnsConfig={"hostedZoneId": zone}))
    tenant.await_condition("DnsReady", status="False", saying="no address yet")

    def ingresses():
        return json.loads(tenant.kubectl("get", "ingress", "-o", "json"))["items"]

    (ingress,) = ingresses()
    assert ingress["metadata"]["annotations"]["alb.ingress.kubernetes.io/certificate-arn"] == arn
    assert ("alb.ingress.kubernetes.io/group.name" in ingress["metadata"]["annotations"]) == has_group
    (rule,) = ingress["spec"]["rules"]
    assert (rule["host"], rule["http"]["paths"][0]["backend"]["service"]["name"]) == ("x.alb.test", "gateway")
    assert not any("Export" in call.headers.get("X-Amz-Target", "") for call in amazon.calls)
    status = json.dumps({"status": {"loadBalancer": {"ingress": [{"hostname": balancer["DNSName"]}]}}})
    tenant.kubectl(
        "patch", "ingress", ingress["metadata"]["name"], "--subresource=status", "--type=merge", "-p", status
    )
    tenant.await_condition("DnsReady", status="False", saying="does not resolve yet")
    (record,) = (
        each
        for each in route53.list_resource_record_sets(HostedZoneId=zone)["ResourceRecordSets"]
        if each["Type"] == "A"
    )
    alias = record["AliasTarget"]
    assert (alias["DNSName"].rstrip("."), alias["HostedZoneId"]) == (
        balancer["DNSName"],
        balancer["CanonicalHostedZoneId"],
    )

    plain = {"spec": {"dnsConfig": None, "tlsConfig": {"customCertificateConfig": None}}}
    tenant.patch(tenant.path("inferenceendpointconfigs", "chat"), plain).raise_for_status()
    tenant.await_condition("CertificateReady", saying=f"chat-tls.{tenant.namespace}.svc")
    until(lambda: ingresses() == [])
    assert tenant.get("services", "chat-tls")["spec"]["externalName"] == f"gateway.{tenant.namespace}.svc.cluster.local"
