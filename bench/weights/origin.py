"""nginx, serving models of random bytes as the Hugging Face hub does."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from measuring import is_listening, running, wait_until
from support.ports import free_port

COMMIT = "c" * 40
CONFIG = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  log_format bytes $body_bytes_sent; access_log sent.log bytes;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  server {{
    listen {host}:{port};
    root {root}; autoindex on; sendfile on; add_header X-Repo-Commit {commit};
    location /slow/ {{ limit_rate 4m; }}
  }}
}}
"""


@dataclass
class Origin:
    folder: Path
    url: str

    def add(self, repository: str, files: int, size: int) -> Path:
        """Makes a model of `size` bytes in all, and gives its folder."""
        content, api = self.folder / repository / "resolve" / COMMIT, self.folder / "api/models" / repository
        for folder in (content, api / "revision", api / "tree"):
            folder.mkdir(parents=True)
        tree = []
        for index in range(files):
            name, data = f"model-{index:03}.safetensors", os.urandom(size // files)
            (content / name).write_bytes(data)
            large = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 134}
            tree.append({"type": "file", "path": name, "size": len(data), "oid": f"{index:040}", "lfs": large})
        siblings = [{"rfilename": entry["path"]} for entry in tree]
        for revision in ("main", COMMIT):
            (api / "revision" / revision).write_text(
                json.dumps({"id": repository, "sha": COMMIT, "siblings": siblings})
            )
            (api / "tree" / revision).write_text(json.dumps(tree))
        os.sync()
        return content

    def bytes_sent(self) -> int:
        return sum(map(int, (self.folder / "sent.log").read_text().split()))


@contextlib.contextmanager
def origin(folder: Path, host: str = "127.0.0.1") -> Iterator[Origin]:
    folder.mkdir()
    port = free_port()
    (folder / "nginx.conf").write_text(CONFIG.format(host=host, port=port, root=folder, commit=COMMIT))
    with running(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"], folder):
        wait_until(lambda: is_listening(port, host))
        yield Origin(folder, f"http://{host}:{port}")
