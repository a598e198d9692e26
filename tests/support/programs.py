"""Runs the binary, as a command or as a server."""

import json
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import httpx

from support import DAVIT, http_client, until


def run(*arguments, env, program=DAVIT, stdin=None, code=0, timeout=180):
    """Standard output and error together. Fails the test unless the exit code is `code`."""
    done = subprocess.run(
        [program, *map(str, arguments)], env=env, input=stdin or "", capture_output=True, text=True, timeout=timeout
    )
    assert done.returncode == code, f"{arguments} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout if code == 0 else done.stdout + done.stderr


def usage_rows(env, *flags):
    return json.loads(run("usage", "-o", "json", *flags, env=env))


class Daemon:
    def __init__(self, *arguments, env, program=DAVIT, under=()):
        """`under` is a command that ends by executing the rest of its arguments."""
        with tempfile.NamedTemporaryFile(
            dir=env["HOME"], prefix=Path(program).name, suffix=".log", delete=False
        ) as log:
            self.log_path = Path(log.name)
            self.process = subprocess.Popen([*map(str, [*under, program, *arguments])], env=env, stdout=log, stderr=log)

    def log(self):
        return self.log_path.read_text(errors="replace")

    def until(self, condition, timeout=60):
        """The condition's first true value. A failure shows the log, and comes as soon as the program ends."""

        def check():
            code = self.process.poll()
            value = condition()
            if not value and code is not None:
                raise ChildProcessError(f"{self.process.args[0]} exited with {code}")
            return value

        try:
            return until(check, timeout)
        except (AssertionError, ChildProcessError) as error:
            error.add_note(self.log())
            raise

    def await_log(self, pattern):
        return self.until(lambda: re.search(pattern, self.log()))

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(120)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


class Gateway(Daemon):
    """`davit gateway` or `davit up`, on ports of its own."""

    def __init__(self, command, *arguments, env, under=()):
        listen = [] if "--listen" in arguments else ["--listen", "127.0.0.1:0"]
        super().__init__(command, *listen, "--admin-listen", "127.0.0.1:0", *arguments, env=env, under=under)
        self.url, self.admin_url = self.await_log(r"serving on (\S+), with admin routes on (\S+)").groups()
        self.port = httpx.URL(self.url).port
        self.http = httpx.Client(base_url=self.url, timeout=90, trust_env=False)

    def chat(self, model="chat", content="hello", headers=None, **fields):
        body = {"model": model, "messages": [{"role": "user", "content": content}], **fields}
        return self.http.post("/v1/chat/completions", json=body, headers=headers)

    def metric(self, name, **labels):
        return metric(self.admin_url, name, **labels)


def metrics_page(url):
    return http_client.get(f"{url}/metrics").raise_for_status().text


def metric(url, name, **labels):
    """The sum over the series that have these labels."""
    samples = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", metrics_page(url), re.MULTILINE)
    return sum(float(value) for text, value in samples if all(f'{k}="{v}"' in text for k, v in labels.items()))
