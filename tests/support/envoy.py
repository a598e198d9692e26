"""The real Envoy, with the example's configuration on a test's own addresses."""

import shutil
from pathlib import Path

import httpx
import yaml

from support import ROOT, http_client, unavailable
from support.ports import free_port
from support.programs import Daemon


def socket_address(address):
    host, _, port = address.removeprefix("http://").rpartition(":")
    return {"socket_address": {"address": host, "port_value": int(port)}}


class Envoy(Daemon):
    """`modes` are those of the request's body and the answer's. `settings` replace those of the ext_proc filter."""

    def __init__(self, engines, pickers, env, modes=None, retries=True, buffer_bytes=None, **settings):
        if not shutil.which("envoy"):
            unavailable("needs envoy; scripts/test installs it")
        config = yaml.safe_load((ROOT / "examples/envoy/envoy.yaml").read_text())
        for cluster, addresses in zip(config["static_resources"]["clusters"], (engines, pickers), strict=True):
            members = [{"endpoint": {"address": socket_address(each)}} for each in addresses]
            cluster["load_assignment"]["endpoints"] = [{"lb_endpoints": members}]
        self.url, self.admin_url = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        (listener,) = config["static_resources"]["listeners"]
        listener["address"] = socket_address(self.url)
        config["admin"] = {"address": socket_address(self.admin_url)}
        if buffer_bytes:
            listener["per_connection_buffer_limit_bytes"] = buffer_bytes

        manager = listener["filter_chains"][0]["filters"][0]["typed_config"]
        if not retries:
            del manager["route_config"]["virtual_hosts"][0]["routes"][0]["route"]["retry_policy"]
        processor = manager["http_filters"][0]["typed_config"]
        processor.update(settings)
        for side, mode in zip(("request", "response"), modes or (), strict=False):
            processor["processing_mode"][f"{side}_body_mode"] = mode

        path = Path(env["HOME"]) / f"envoy-{httpx.URL(self.url).port}.yaml"
        path.write_text(yaml.safe_dump(config))
        super().__init__("-c", path, "--concurrency", 1, "--disable-hot-restart", env=env, program="envoy")
        self.http = httpx.Client(base_url=self.url, timeout=90, trust_env=False)

    def __enter__(self):
        try:
            self.await_log("starting main dispatch loop")
            self.until(lambda: self.admin("/ready").is_success)
        except BaseException:
            self.__exit__()
            raise
        return self

    def admin(self, path):
        return http_client.get(self.admin_url + path, timeout=60)

    def await_pickers(self, count):
        """Until this many pass its health checks."""
        name = "cluster.picker.membership_healthy"
        self.until(lambda: self.admin(f"/stats?filter={name}").text == f"{name}: {count}\n")
