"""A real OpenID provider, whose keys a test can roll over."""

import json
import uuid

from joserfc.jwk import ECKey, RSAKey

from support import ROOT, http_client, unavailable
from support.ports import free_port
from support.programs import Daemon

AUDIENCE = "urn:davit"


def signing_key(algorithm="RS256"):
    key = ECKey.generate_key() if algorithm == "ES256" else RSAKey.generate_key()
    return key.as_dict(private=True) | {"kid": uuid.uuid4().hex, "alg": algorithm}


class Issuer:
    def __init__(self, env, clients):
        """`clients` has the claims that each one's tokens get."""
        if not (ROOT / "tests/issuer/node_modules").exists():
            unavailable("needs the OpenID provider; scripts/test installs it")
        self.env, self.clients, self.port = env, clients, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.start(signing_key())

    def start(self, *keys):
        """It publishes them all, and signs with the first."""
        self.keys = keys
        settings = json.dumps({"keys": keys, "clients": self.clients})
        self.daemon = Daemon(ROOT / "tests/issuer/issuer.js", self.port, settings, program="node", env=self.env)
        self.daemon.await_log("listening")

    def stop(self):
        self.daemon.__exit__()

    def token(self, client, audience=AUDIENCE, lifetime=600):
        form = {"grant_type": "client_credentials", "resource": audience}
        headers = {"X-Lifetime": str(lifetime)}
        answer = http_client.post(f"{self.url}/token", data=form, auth=(client, "secret"), headers=headers)
        assert answer.is_success, answer.text
        return answer.json()["access_token"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
