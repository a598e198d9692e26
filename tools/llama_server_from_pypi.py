"""Runs llama-cpp-python's server under llama-server's flags, for machines that have pip and no conda."""

import argparse

import uvicorn
from llama_cpp.server.app import create_app
from llama_cpp.server.settings import ModelSettings, ServerSettings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--alias")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8080)
    parser.add_argument("--ctx-size", type=int, default=4096)
    parser.add_argument("--metrics", action="store_true", help="accepted, though this server has none")
    flags = parser.parse_args()

    model = ModelSettings(model=flags.model, model_alias=flags.alias, n_ctx=flags.ctx_size, verbose=False)
    # By default a new request cuts off the stream in progress.
    app = create_app(server_settings=ServerSettings(interrupt_requests=False), model_settings=[model])
    app.add_api_route("/health", lambda: {"status": "ok"})
    uvicorn.run(app, host=flags.host, port=flags.port)


if __name__ == "__main__":
    main()
