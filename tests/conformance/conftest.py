"""Runs an official suite, unchanged, against the chart's defaults on a cluster of its own."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from support import ROOT, unavailable, until
from support.helm import Release
from support.nodes import two_nodes
from support.programs import run

LOGS = ROOT / "build/logs/conformance"
GATEWAY_CLASS = "davit"
# A suite writes no report without these.
IMPLEMENTATION = {"organization": "Davit", "project": "davit", "url": "none", "contact": "none"}


def pytest_addoption(parser):
    parser.addoption("--only", metavar="NAME,...", help="runs only these of a suite's tests, such as HTTPRouteWeight")
    parser.addoption("--suite-flag", action="append", default=[], help="goes to the suite: --suite-flag=--fail-fast")


class Suite:
    """`name` is that of its program and of its base manifests in the prefix that scripts/test builds."""

    def __init__(self, name, prefix, cluster, options):
        self.name = name
        self.prefix = prefix
        self.cluster = cluster
        self.only = options.only.split(",") if options.only else []
        self.extra_flags = options.suite_flag
        self.logs = LOGS / name
        self.log = self.logs / "suite.log"
        self.profile = None
        shutil.rmtree(self.logs, ignore_errors=True)
        self.logs.mkdir(parents=True)

    def import_images(self):
        """Under the names that the manifests use, since the cluster can pull nothing."""
        path = os.pathsep.join([str(self.prefix / "bin"), os.environ["PATH"]])
        manifests = (self.prefix / f"{self.name}.yaml").read_text()
        for image, program in set(re.findall(r"image: (\S+/([\w-]+):\S+)", manifests)):
            self.cluster.add_static_image(image, Path(shutil.which(program, path=path)))

    def install_crds(self, path):
        self.cluster.kubectl("apply", "--server-side", "-f", path)
        self.cluster.kubectl("wait", "--for=condition=Established", "crds", "--all")

    def run(self, *flags):
        """Installs the chart, runs the suite, and keeps what it reports of its one profile."""
        release = Release(self.cluster, {})
        report = self.logs / "report.yaml"
        version = run("version", env=self.cluster.env).split()[1]
        command = [
            self.prefix / "bin" / self.name,
            "-test.v",
            "-test.run=^TestConformance$" + (f"/^({'|'.join(self.only)})$" if self.only else ""),
            # The default is the number of processors, but the tests mostly wait.
            "-test.parallel=8",
            f"--gateway-class={GATEWAY_CLASS}",
            # The whole cluster is about to go.
            "--cleanup-base-resources=false",
            f"--report-output={report}",
            f"--version={version}",
            *(f"--{name}={value}" for name, value in IMPLEMENTATION.items()),
            *flags,
            *self.extra_flags,
        ]
        try:
            release.install()
            self.await_gateway_class()
            with self.log.open("w") as log:
                exit_code = subprocess.run(command, env=self.cluster.env, stdout=log, stderr=log).returncode
        finally:
            self.save_cluster_state(release)
        profiles = yaml.safe_load(report.read_text())["profiles"] if report.exists() else None
        # A failure outside any test, such as in setting up, is in no report.
        if not profiles or (exit_code != 0 and "failedTests" not in report.read_text()):
            end = "\n".join(self.log.read_text().splitlines()[-20:])
            pytest.fail(f"the suite broke off or ran no test; {self.log} ends with:\n{end}", pytrace=False)
        (self.profile,) = profiles
        if self.only:
            # The extension's report counts the tests that were left out as passed.
            report.unlink()
            assert set(self.only) <= self.tests_logged("PASS") | self.tests_logged("FAIL"), "--only names no such test"

    def tests_logged(self, outcome):
        return set(re.findall(rf"--- {outcome}: TestConformance/(\w+) ", self.log.read_text()))

    def await_gateway_class(self):
        """A suite waits for the class to be accepted, but fails at once if the operator has yet to create it."""
        until(lambda: self.cluster.kubectl("get", "gatewayclass", GATEWAY_CLASS))

    def save_cluster_state(self, release):
        def save(file, *arguments):
            with (self.logs / file).open("w") as output:
                subprocess.run(["kubectl", *arguments], env=self.cluster.env, stdout=output, stderr=output)

        save("pods.txt", "get", "pods,services,endpointslices,events", "--all-namespaces", "-o", "wide")
        save("objects.yaml", "get", "gatewayclasses,gateways,httproutes", "--all-namespaces", "-o", "yaml")
        for pod in release.home.list("pods"):
            name = pod["metadata"]["name"]
            save(f"{name}.log", "logs", "-n", release.home.namespace, name, "--all-containers")

    def assert_all_passed(self, level, count):
        """`level` is core or extended. With --only, any number of tests will do."""
        result = self.profile.get(level, {})
        counts = result.get("statistics", {})
        for outcome in ["failed", "skipped"]:
            if names := result.get(f"{outcome}Tests"):
                pytest.fail(f"{outcome}: {', '.join(names)}; see {self.log}", pytrace=False)
        if not self.only:
            assert counts == {"Passed": count, "Failed": 0, "Skipped": 0}
        elif not counts.get("Passed"):
            pytest.skip(f"--only names no {level} test")


@pytest.fixture(scope="module")
def suite(request, tmp_path_factory):
    """The suite that the test module names in SUITE, with its images and the Gateway API's CRDs in place."""
    if "CONFORMANCE_PREFIX" not in os.environ:
        unavailable("scripts/test conformance builds the suites, given root and conda")
    with two_nodes(tmp_path_factory.mktemp("nodes")) as cluster:
        chosen = Suite(request.module.SUITE, Path(os.environ["CONFORMANCE_PREFIX"]), cluster, request.config.option)
        chosen.import_images()
        chosen.install_crds(os.environ["GATEWAY_API_CRDS"])
        yield chosen
