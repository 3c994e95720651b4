"""Starts the programs that are compared, and reads what they cost from Linux."""

import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

MCPLINT = os.environ.get("MCPLINT", "mcplint")
HOST = "127.0.0.1"
PATIENCE_SECONDS = 120


class Invalid(Exception):
    """The run would not measure what it claims to."""


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    port: int
    folder: Path

    def cpu_seconds(self) -> float:
        """Of all its threads, once it has caught up with its work."""
        clock = (~self.process.pid << 3) | 2  # What clock_getcpuclockid gives.
        spent, before = time.clock_gettime(clock), -1.0
        while spent - before > 0.002:
            time.sleep(0.1)
            spent, before = time.clock_gettime(clock), spent
        return spent

    def memory(self, field: str = "VmRSS") -> int:
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field + ":"))

    def report(self) -> bytes:
        """Stops mcplint."""
        self.process.terminate()
        self.process.wait(PATIENCE_SECONDS)
        return (self.folder / "report.json").read_bytes()

    def confirm_judged(self, requests: int) -> None:
        confirm_report(self.report(), requests)


def confirm_report(report: bytes, requests: int) -> None:
    """mcplint must have judged everything, and found no error."""
    summary = json.loads(report)["summary"]
    if summary["unchecked"] or summary["errors"] or summary["exchanges"] < requests:
        raise Invalid(f"{requests} valid requests were reported as {summary}")


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="mcplint-bench-") as name:
        yield Path(name)


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def serving(command: list[str], port: int, folder: Path) -> Iterator[Server]:
    log = folder / "log"
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output, cwd=folder) as process:
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not is_listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise Invalid(f"{command[0]} did not start: {log.read_text()[-500:]}")
                time.sleep(0.05)
            yield Server(process, port, folder)
        finally:
            process.kill()


def is_listening(port: int) -> bool:
    with socket.socket() as attempt:
        return attempt.connect_ex((HOST, port)) == 0


@contextmanager
def nginx(outside: str, location: str) -> Iterator[Server]:
    """One process, with `outside` in its `http` block and `location` for every path."""
    port = free_port()
    spools = "".join(f"{kind}_temp_path spool;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    server = f"server {{ listen {HOST}:{port}; keepalive_requests 1000000000; location / {{ {location} }} }}"
    with scratch() as folder:
        (folder / "nginx.conf").write_text(
            "user root; daemon off; master_process off; pid pid; events { worker_connections 1024; }\n"
            f"http {{ access_log off; {spools}\n{outside}\n{server} }}",
            encoding="utf-8",
        )
        with serving(["nginx", "-e", "stderr", "-p", str(folder), "-c", "nginx.conf"], port, folder) as started:
            yield started


@contextmanager
def nginx_proxy(upstream: int) -> Iterator[Server]:
    pool = f"upstream mcp {{ server {HOST}:{upstream}; keepalive 64; keepalive_requests 1000000000; }}"
    streaming = "proxy_buffering off; proxy_request_buffering off; proxy_buffer_size 64k; proxy_buffers 4 64k;"
    relay = "proxy_pass http://mcp; proxy_http_version 1.1; proxy_set_header Connection '';"
    with nginx(pool, relay + streaming) as started:
        yield started


@contextmanager
def mitmproxy(upstream: int) -> Iterator[Server]:
    port = free_port()
    mode = f"reverse:http://{HOST}:{upstream}@{HOST}:{port}"
    command = ["mitmdump", "--quiet", "--mode", mode, "--set", "confdir=.", "--save-stream-file", "flows"]
    with scratch() as folder, serving(command, port, folder) as started:
        yield started


@contextmanager
def mcplint_proxy(upstream: int) -> Iterator[Server]:
    port = free_port()
    command = [MCPLINT, "proxy", "--upstream", f"http://{HOST}:{upstream}/mcp", "--listen", f":{port}", "--headless"]
    command += ["--capture", "capture.jsonl", "--format", "json", "--output", "report.json"]
    with scratch() as folder, serving(command, port, folder) as started:
        yield started


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    peak_memory: int
    status: int
    output: bytes


def run(command: list[str], folder: Path | None = None) -> Run:
    """Through GNU time, because a child of this process would count our memory as its peak."""
    with tempfile.NamedTemporaryFile("r") as usage:
        start = time.perf_counter()
        timed = ["time", "--quiet", "--format", "%U %S %M", "--output", usage.name, *command]
        done = subprocess.run(timed, stdin=subprocess.DEVNULL, capture_output=True, cwd=folder, check=False)
        seconds = time.perf_counter() - start
        user, system, kibibytes = usage.read().split()
    return Run(seconds, float(user) + float(system), int(kibibytes) * 1024, done.returncode, done.stdout)
