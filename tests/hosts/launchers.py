"""Installs each host, and starts it for one headless turn against a mock model. It needs Linux and Node 24."""

import json
import shlex
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tests/published"))

from sandbox import SYSTEM_PATH, UNSHARE

KEY = "made-up"
# The command of each stdio server, by its configured name.
Servers = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class Setup:
    """How to start a host. The prompt is the command's last word."""

    command: list[str]
    variables: dict[str, str]
    # Their paths are relative to the home folder.
    files: dict[str, str]


@dataclass(frozen=True)
class Host:
    name: str
    package: str
    # It is given the mock's URL.
    setup: Callable[[str, Servers], Setup]

    @property
    def profile(self) -> dict[str, Any]:
        return tomllib.loads((ROOT / f"rules/hosts/profiles/{self.name}.toml").read_text())

    def installed_version(self, folder: Path) -> str | None:
        manifest = folder / "node_modules" / self.package / "package.json"
        return json.loads(manifest.read_text())["version"] if manifest.exists() else None


def entries(servers: Servers, **more: Any) -> dict[str, Any]:
    return {name: {"command": words[0], "args": list(words[1:]), **more} for name, words in servers.items()}


def claude_code(url: str, servers: Servers) -> Setup:
    variables = {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": f"sk-ant-{KEY}",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        # Otherwise only the tools' names are sent.
        "ENABLE_TOOL_SEARCH": "false",
    }
    allowed = ",".join(f"mcp__{name}" for name in servers)
    files = {".claude.json": json.dumps({"mcpServers": entries(servers)})}
    return Setup(["claude", "--allowedTools", allowed, "-p"], variables, files)


def codex(url: str, servers: Servers) -> Setup:
    lines = [
        'model = "mock-model"\nmodel_provider = "mock"\ncheck_for_update_on_startup = false',
        "[analytics]\nenabled = false",
        f'[model_providers.mock]\nname = "mock"\nbase_url = "{url}/v1"\nenv_key = "MOCK_KEY"\nwire_api = "responses"',
    ]
    for name, entry in entries(servers).items():
        lines += [f"[mcp_servers.{json.dumps(name)}]", *(f"{key} = {json.dumps(it)}" for key, it in entry.items())]
    files = {".codex/config.toml": "\n".join(lines) + "\n"}
    return Setup(["codex", "exec", "--skip-git-repo-check"], {"MOCK_KEY": KEY}, files)


def gemini(url: str, servers: Servers) -> Setup:
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
        "mcpServers": entries(servers),
    }
    variables = {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": url, "GEMINI_CLI_NO_RELAUNCH": "true"}
    command = ["gemini", "-m", "gemini-2.5-flash", "--yolo", "-p"]
    return Setup(command, variables, {".gemini/settings.json": json.dumps(settings)})


def opencode(url: str, servers: Servers) -> Setup:
    options = {"baseURL": f"{url}/v1", "apiKey": KEY}
    settings = {
        "model": "mock/m",
        "provider": {"mock": {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {"name": "m"}}}},
        "mcp": {name: {"type": "local", "command": list(words)} for name, words in servers.items()},
    }
    variables = {f"OPENCODE_DISABLE_{part}": "1" for part in ["MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS"]}
    return Setup(["opencode", "run"], variables, {".config/opencode/opencode.json": json.dumps(settings)})


def copilot(url: str, servers: Servers) -> Setup:
    variables = {
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
        "COPILOT_PROVIDER_API_KEY": KEY,
        "COPILOT_MODEL": "gpt-4.1",
    }
    files = {".copilot/mcp-config.json": json.dumps({"mcpServers": entries(servers, type="local", tools=["*"])})}
    return Setup(["copilot", *(f"--allow-tool={name}" for name in servers), "-p"], variables, files)


def qwen(url: str, servers: Servers) -> Setup:
    settings = {
        "security": {"auth": {"selectedType": "openai"}},
        "tools": {"toolSearch": {"enabled": False}},
        "privacy": {"usageStatisticsEnabled": False},
        "mcpServers": entries(servers),
    }
    variables = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{url}/v1", "OPENAI_MODEL": "mock-model"}
    return Setup(["qwen", "--yolo", "-p"], variables, {".qwen/settings.json": json.dumps(settings)})


HOSTS = {
    host.name: host
    for host in [
        Host("claude-code", "@anthropic-ai/claude-code", claude_code),
        Host("codex", "@openai/codex", codex),
        Host("gemini", "@google/gemini-cli", gemini),
        Host("opencode", "opencode-ai", opencode),
        Host("copilot", "@github/copilot", copilot),
        Host("qwen", "@qwen-code/qwen-code", qwen),
    ]
}


def install(hosts: Sequence[Host], folder: Path, newest: bool = False) -> None:
    """Installs the version that each host's profile names, or the newest. Two hosts need their install scripts."""
    versions = {host: "latest" if newest else host.profile["measured"]["version"] for host in hosts}
    wanted = [f"{it.package}@{version}" for it, version in versions.items() if it.installed_version(folder) != version]
    if wanted:
        quietly = ["--no-audit", "--no-fund", "--loglevel=error"]
        subprocess.run(["npm", "install", "--prefix", str(folder), "--save-exact", *quietly, *wanted], check=True)


def offline(command: Sequence[str], installed: Path, folder: Path) -> int:
    """Runs a command with loopback alone, an empty environment and a new home in `folder`, beside its `log`."""
    home = folder / "home"
    shutil.rmtree(home, ignore_errors=True)
    (home / "project").mkdir(parents=True)
    node = [Path(found).parent for found in [shutil.which("node")] if found]
    path = ":".join(map(str, [installed / "node_modules/.bin", *node, *SYSTEM_PATH]))
    # The last `exit` keeps bash as the first process, which must collect the orphans.
    script = f"ip link set lo up || exit 2\n{shlex.join(command)}\nexit $?"
    with (folder / "log").open("w") as log:
        return subprocess.run(
            [*UNSHARE, "bash", "-c", script],
            cwd=home / "project",
            env={"HOME": str(home), "PATH": path, "PYTHONDONTWRITEBYTECODE": "1"},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            check=False,
        ).returncode


def configure(setup: Setup) -> None:
    """Writes the host's files into the home folder. Call it, and `take_turn`, only inside `offline`."""
    for name, text in setup.files.items():
        (Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
        (Path.home() / name).write_text(text)


def take_turn(setup: Setup, prompt: str, timeout: float) -> int:
    variables = [f"{name}={value}" for name, value in setup.variables.items()]
    return subprocess.run(["env", *variables, *setup.command, prompt], timeout=timeout, check=False).returncode
