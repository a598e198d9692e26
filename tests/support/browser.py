"""Headless Chromium, which can reach only loopback."""

import contextlib
import os
import shutil

from playwright.sync_api import expect, sync_playwright

from support import unavailable

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium") or unavailable("needs chromium on PATH; scripts/test installs it on Debian")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        # Its sandbox does not start as root.
        yield playwright.chromium.launch(executable_path=program, args=FLAGS, chromium_sandbox=os.geteuid() != 0)
