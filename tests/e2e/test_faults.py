"""`davit up` under load, while it is changed and what it depends on fails."""

import resource

from support import IS_SANITIZED, until
from support.faults import FaultRun
from support.programs import run
from support.seaweed import KEYS


class MachineFaultRun(FaultRun):
    def __init__(self, machine, hub, bucket):
        token = run("keys", "create", "--team", "load", env=machine.env).strip()
        until(lambda: machine.chat().status_code == 401)
        super().__init__(machine, hub, bucket, machine.url, f"https://127.0.0.1:{machine.port}", token)
        self.faults.append(self.disk_full)

    def roots(self):
        return [self.home.process.pid]

    def servers(self):
        return {"davit up": self.home.process.pid}

    def logs(self):
        return [self.home.log_path, self.home.data.parent / "access.log", *self.home.data.rglob("*.log")]

    def disk_full(self):
        resource.prlimit(self.home.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        self.await_requests(4)
        resource.prlimit(self.home.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        self.rollout()


def test_faults_cost_only_the_answers_of_a_killed_engine(up, env, hub, engine, tmp_path, pytestconfig):
    bucket = engine()
    env.update(KEYS, AWS_ENDPOINT_URL=bucket.url)
    machine = up("--access-log", tmp_path / "access.log")
    first, last = (usage["davit up"] for usage in MachineFaultRun(machine, hub, bucket).run(pytestconfig))
    assert last["descriptors"] < first["descriptors"] + 50
    assert last["threads"] < first["threads"] + 25
    assert last["MB"] < first["MB"] + 25 or IS_SANITIZED
    stored = sum(path.stat().st_size for path in machine.data.rglob("*") if path.is_file())
    print(f"the data folder holds {stored / 1e6:.0f} MB")
    assert stored < 30e6
