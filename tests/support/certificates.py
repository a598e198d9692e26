"""Certificates of any age, and calls that ask for a name."""

import base64
import contextlib
import datetime
import socket
import ssl
import uuid

import httpx
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from support.manifests import core

KEY = rsa.generate_private_key(65537, 2048)
PEM = serialization.Encoding.PEM
KEY_PEM = KEY.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def certificate(*domains, days=200):
    now = datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, domains[0])])
    builder = x509.CertificateBuilder(
        name,
        name,
        KEY.public_key(),
        x509.random_serial_number(),
        now - datetime.timedelta(400),
        now + datetime.timedelta(days),
    )
    builder = builder.add_extension(x509.SubjectAlternativeName(list(map(x509.DNSName, domains))), critical=False)
    return builder.sign(KEY, hashes.SHA256()).public_bytes(PEM)


def tls_secret(chain, name="mine"):
    data = {"tls.crt": chain, "tls.key": KEY_PEM}
    return core(
        "Secret", name, type="kubernetes.io/tls", data={k: base64.b64encode(v).decode() for k, v in data.items()}
    )


def custom(domain, arn=None):
    arn = arn or f"arn:aws:acm:us-east-1:123456789012:certificate/{uuid.UUID(int=0)}"
    return {"customCertificateConfig": {"acmArn": arn, "domainName": domain}}


def ask(address, domain, trusted, headers=None):
    """The status of a chat that names no model; None if there is no trusted handshake."""
    context = ssl.create_default_context(cadata=trusted if isinstance(trusted, str) else trusted.decode())
    body = {"messages": [{"role": "user", "content": "hello"}], "max_tokens": 1}
    with httpx.Client(
        verify=context, trust_env=False, timeout=60, headers={"Host": domain, **(headers or {})}
    ) as client:
        try:
            return client.post(
                f"https://{address}/v1/chat/completions", json=body, extensions={"sni_hostname": domain}
            ).status_code
        except httpx.ConnectError:
            return None


def presented(port, domain):
    """The certificate whose key the server holds, whoever signed it."""
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with contextlib.suppress(ssl.SSLError, ConnectionError), socket.create_connection(("127.0.0.1", port), 60) as plain:
        return ssl.DER_cert_to_PEM_cert(context.wrap_socket(plain, server_hostname=domain).getpeercert(True))
