"""A small real model on this machine, with no key: SmolLM2 served by llama-server.

`python -m examples.model.local` serves it until Ctrl-C. With a command after it, it runs that
command with MODEL_URL and MODEL_NAME set, and then stops. If MODEL_URL is set already, that server
is used and nothing is set up.

The first use downloads 3.4 GB, and keeps a 1.8 GB model in ~/.cache/agentkit-client.
"""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from examples.model.weights import convert

REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "agentkit-client"


def find_server() -> str:
    own = CACHE / "llama.cpp"
    if found := shutil.which("llama-server") or shutil.which("llama-server", path=own / "bin"):
        return found
    if not shutil.which("micromamba"):
        sys.exit(
            "llama-server is missing. Install llama.cpp (such as `brew install llama.cpp`) or "
            "micromamba, or set MODEL_URL and MODEL_NAME to an OpenAI-compatible server."
        )
    install = ["micromamba", "create", "-qy", "-p", own, "-c", "conda-forge", "llama.cpp=*=cpu*"]
    subprocess.run(install, check=True)
    return str(own / "bin" / "llama-server")


def find_weights() -> Path:
    weights = CACHE / f"{REPOSITORY.partition('/')[2]}.gguf"
    if not weights.exists():
        print(f"Fetching and converting {REPOSITORY}, once.", file=sys.stderr)
        convert(REPOSITORY, weights)
    return weights


@contextlib.contextmanager
def served() -> Iterator[str]:
    """Run llama-server, and give its base URL."""
    CACHE.mkdir(parents=True, exist_ok=True)
    command = [find_server(), "--model", find_weights(), "--ctx-size", "4096", "--temp", "0"]
    command += ["--jinja", "--chat-template-file", Path(__file__).with_name("template.jinja")]
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    log = CACHE / "llama-server.log"
    with log.open("wb") as output, subprocess.Popen(command, stderr=output) as server:
        try:
            while not is_ready(port):
                if server.poll() is not None:
                    sys.exit(f"llama-server has exited; see {log}")
                time.sleep(0.25)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def is_ready(port: int) -> bool:
    try:
        urllib.request.urlopen(f"http://127.0.0.1:{port}/health").close()
    except OSError:
        return False
    return True


def main(command: list[str]) -> int:
    if command and os.environ.get("MODEL_URL"):
        if not os.environ.get("MODEL_NAME"):
            sys.exit("MODEL_URL needs MODEL_NAME: the model's name on that server.")
        return subprocess.call(command)
    with served() as url:
        if command:
            return subprocess.call(
                command, env=os.environ | {"MODEL_URL": url, "MODEL_NAME": "smol"}
            )
        print(f"export MODEL_URL={url} MODEL_NAME=smol", flush=True)
        while True:
            time.sleep(3600)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that llama-server is stopped
    with contextlib.suppress(KeyboardInterrupt):
        sys.exit(main(sys.argv[1:]))
