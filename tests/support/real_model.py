"""The one real model that tests use. Fetching it is the only time they go beyond loopback."""

import os
import shutil
import subprocess
import tempfile

from support import DAVIT, unavailable

MODEL = "hf://HuggingFaceTB/SmolLM2-135M-Instruct"
HUB_VARIABLES = ["HF_ENDPOINT", "HF_TOKEN", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"]
HUB_VARIABLES += [case(f"{name}_proxy") for name in ("http", "https", "no") for case in (str.lower, str.upper)]


def require_real_model():
    if not (shutil.which("llama-server") and shutil.which("convert-to-gguf")):
        unavailable("needs llama-server and convert-to-gguf on PATH; scripts/test puts them there")
    with tempfile.TemporaryDirectory() as folder:
        tried = subprocess.run(
            [DAVIT, "pull", f"{MODEL}/config.json", "--to", folder], capture_output=True, env=os.environ
        )
    if tried.returncode != 0:
        unavailable(f"needs the Hugging Face hub: {tried.stderr.decode()}")


def fetch_gguf(folder):
    require_real_model()
    subprocess.run(
        [DAVIT, "pull", f"{MODEL}/@(config.json|tokenizer*.json|model.safetensors)", "--to", folder], check=True
    )
    subprocess.run(["convert-to-gguf", folder, folder / "model.gguf"], check=True)
    return folder / "model.gguf"
