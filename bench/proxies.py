"""The proxies that the gateway is measured against, each tuned and held to one thread."""

import os
from collections.abc import Callable
from pathlib import Path

from measuring import DAVIT, MOST_STREAMS, Words
from support.ports import free_port

Proxy = Callable[[int, list[int], Path], Words]
# Davit makes these settings for itself. They keep freed memory, which spares a large body its page faults.
MALLOC_TUNING = ["env", f"MALLOC_MMAP_THRESHOLD_={2 << 20}", f"MALLOC_TRIM_THRESHOLD_={16 << 20}"]


def urls(engines: list[int]) -> list[str]:
    return [f"http://127.0.0.1:{port}" for port in engines]


def davit(port: int, engines: list[int], _folder: Path, admin_port: int = 0) -> Words:
    listeners = ["--listen", f"127.0.0.1:{port}", "--admin-listen", f"127.0.0.1:{admin_port}"]
    limits = ["--max-concurrent", "20000", "--max-queue", "1000"]
    return [
        DAVIT,
        "gateway",
        *listeners,
        *limits,
        "--threads",
        1,
        "--strategy",
        "prefixaware",
        "--backend",
        *urls(engines),
    ]


def nginx(port: int, engines: list[int], folder: Path) -> Words:
    """Bodies stay in memory, upstream connections are kept, answers are not buffered and nothing is logged."""
    servers = " ".join(f"server 127.0.0.1:{engine};" for engine in engines)
    scratch = " ".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/nginx.pid; error_log stderr;
        events {{ worker_connections 30000; }}
        http {{
            access_log off; tcp_nodelay on; keepalive_requests 100000000; {scratch}
            client_max_body_size 64m; client_body_buffer_size 256k;
            upstream engines {{ {servers} keepalive 512; keepalive_requests 100000000; }}
            server {{
                listen 127.0.0.1:{port} backlog=4096;
                location / {{
                    proxy_pass http://engines; proxy_buffering off;
                    proxy_http_version 1.1; proxy_set_header Connection "";
                }}
            }}
        }}""")
    return [*MALLOC_TUNING, "nginx", "-c", folder / "nginx.conf", "-e", "stderr"]


def haproxy(port: int, engines: list[int], folder: Path) -> Words:
    lines = [
        *("global", "nbthread 1", f"maxconn {MOST_STREAMS + 20}", "tune.bufsize 65536"),
        *("defaults", "mode http", "timeout connect 3s", "timeout client 2m", "timeout server 2m", "http-reuse always"),
        *("listen engines", f"bind 127.0.0.1:{port}", "balance roundrobin"),
        *(f"server engine{engine} 127.0.0.1:{engine}" for engine in engines),
    ]
    (folder / "haproxy.cfg").write_text("\n".join(lines) + "\n")
    return [*MALLOC_TUNING, "haproxy", "-db", "-f", folder / "haproxy.cfg"]


def router_flags(port: int, engines: list[int]) -> Words:
    addresses: Words = [
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "--prometheus-host",
        "127.0.0.1",
        "--prometheus-port",
        free_port(),
    ]
    tuning = ["--policy", "cache_aware", "--log-level", "error", "--worker-startup-check-interval", "1"]
    return [*addresses, *tuning, "--worker-urls", *urls(engines)]


def router(name: str) -> Proxy:
    def words(port: int, engines: list[int], _folder: Path) -> Words:
        python = Path(os.environ["BENCH_PEERS"], name, "bin/python")
        module = f"{name.replace('-', '_')}.launch_router"
        return [*MALLOC_TUNING, "TOKIO_WORKER_THREADS=1", python, "-m", module, *router_flags(port, engines)]

    return words


PROXIES: dict[str, Proxy] = {
    "Davit": davit,
    "nginx": nginx,
    "HAProxy": haproxy,
    "vllm-router": router("vllm-router"),
    "sglang-router": router("sglang-router"),
}
