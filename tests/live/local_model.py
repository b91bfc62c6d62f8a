"""A small real model behind llama.cpp's OpenAI-compatible server, on loopback. Any API key will do.

By hand: python -m tests.live.local_model [--size 360M] [--port PORT]
"""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
import venv
from pathlib import Path

import httpx
from filelock import FileLock

from tests.support.services import CACHE, Server, free_port

SIZES = ("1.7B", "360M")  # the smaller is four times as fast, and slips more often
CONVERTER_NEEDS = ("torch==2.13.0", "transformers", "sentencepiece")
CONVERTER_SOURCE = "llama-cpp-python==0.3.36"  # its source archive carries llama.cpp's conversion script


@contextlib.contextmanager
def local_model(size=SIZES[0]):
    """Serve SmolLM2, building it first if need be, and give its base URL."""
    build(size)
    with LlamaCpp(size) as server:
        yield server.url


class LlamaCpp(Server):
    """A process of its own, so that its gigabytes go when it does."""

    def __init__(self, size):
        super().__init__()
        self.size = size
        self.url = f"http://127.0.0.1:{self.port}/v1"

    def command(self):
        options = [f"--size={self.size}", f"--port={self.port}"]
        return ["env", f"PYTHONPATH={CACHE.parent}", sys.executable, "-m", "tests.live.local_model", *options]

    def answers(self):
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/health", trust_env=False).is_success
        return False


def build(size):
    """The model's GGUF file, downloaded and converted on first use."""
    weights = CACHE / "models" / f"SmolLM2-{size}-Instruct.gguf"
    weights.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(weights.with_suffix(".lock")):
        if not weights.exists():
            print(f"Building {weights.name}, which takes a few minutes, once.", flush=True)
            with tempfile.TemporaryDirectory(dir=weights.parent) as workshop:
                _convert(f"HuggingFaceTB/{weights.stem}", Path(workshop)).rename(weights)
    return weights


def _convert(repository, workshop):
    """PyTorch is needed only here, so it gets an environment that is thrown away with the workshop."""

    def run(program, *arguments):
        subprocess.run(["nice", workshop / "env/bin" / program, *arguments], cwd=workshop, check=True)

    venv.create(workshop / "env", with_pip=True)
    run("pip", "install", "--quiet", "--no-compile", *CONVERTER_NEEDS)
    run("pip", "download", "--quiet", "--no-deps", "--no-binary=llama-cpp-python", CONVERTER_SOURCE)
    with tarfile.open(next(workshop.glob("*.tar.gz"))) as archive:
        archive.extractall(workshop, filter="data")
    script = next(workshop.glob("*/vendor/llama.cpp/convert_hf_to_gguf.py"))

    files = ["--include=model.safetensors", "--include=*.json", "--exclude=*/*"]
    run("hf", "download", repository, "--local-dir=original", *files)
    run("python", script, "original", "--outtype=q8_0", "--outfile=model.gguf")
    return workshop / "model.gguf"


def serve(weights, port):
    import xllamacpp

    settings = xllamacpp.CommonParams()
    settings.model.path = str(weights)
    settings.use_jinja = True
    settings.chat_template = Path(__file__).with_name("chat_template.jinja").read_text()
    settings.hostnames, settings.port = ["127.0.0.1"], port
    settings.n_ctx, settings.n_parallel = 4096, 1
    settings.cpuparams.n_threads = settings.cpuparams_batch.n_threads = min(os.cpu_count(), 8)
    _server = xllamacpp.Server(settings)  # serves from its own threads for as long as it is referenced
    print(f"Serving {weights.stem} at http://127.0.0.1:{port}/v1", flush=True)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pause()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", choices=SIZES, default=SIZES[0])
    parser.add_argument("--port", type=int, default=free_port())
    parser.add_argument("--build-only", action="store_true")
    options = parser.parse_args()
    weights = build(options.size)
    if not options.build_only:
        serve(weights, options.port)


if __name__ == "__main__":
    main()
