"""Runs real hosts offline against a mock model, and fails where one differs from what mcplint says of it.

docs/measuring-hosts.md describes the suite.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cases
import compare
import launchers
from launchers import HOSTS, ROOT

MANUAL = ROOT / "docs/hosts.md"
TABLE = re.compile(r"(?<=<!-- table -->\n).*(?=<!-- end of table -->)", re.DOTALL)
COMPARISONS = {"tools": compare.of_tools, "start-up": compare.of_start_up, "attach": compare.of_attach}


class NotRun(Exception):
    pass


def predict(mcplint: Path, host: str, part: str, folder: Path) -> None:
    """Leaves mcplint's answer in `report.json`."""
    if part == "start-up":
        for name, server in cases.PARTS[part].items():
            records = compare.slow_capture(name, server)
            (folder / f"{name}.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    flags = ["--no-config", f"--host={host}", "--format=json", f"--output={folder / 'report.json'}"]
    subprocess.run([mcplint, "lint", *flags, *sorted(folder.glob("*.jsonl"))], capture_output=True, check=False)


def run(mcplint: Path, installed: Path, host: str, part: str) -> list[compare.Check]:
    folder = installed / "runs" / f"{host}.{part}"
    shutil.rmtree(folder, ignore_errors=True)
    command = [
        sys.executable,
        str(Path(__file__).resolve().with_name("turn.py")),
        host,
        part,
        str(mcplint),
        str(folder),
    ]
    if launchers.offline(command, installed, folder) != 0:
        raise NotRun(f"the host did not finish its turn; see {folder / 'log'}")
    if part != "attach":
        predict(mcplint, host, part, folder)
    try:
        seen, report = (json.loads((folder / name).read_text()) for name in ["seen.json", "report.json"])
        return list(COMPARISONS[part](host, seen, report))
    except (OSError, LookupError, ValueError, RuntimeError) as error:
        raise NotRun(f"a server, a call or the report is missing ({error!r}); see {folder}") from error


def update_table(table: str, may_write: bool) -> bool:
    """Returns true if the manual now has this table."""
    manual = MANUAL.read_text()
    updated = TABLE.sub(lambda _: table, manual)
    if may_write:
        MANUAL.write_text(updated)
    elif updated != manual:
        print(f"The table in {MANUAL.name} differs from this one; --write replaces it.\n{table}")
    return may_write or updated == manual


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hosts", nargs="*", metavar="HOST", help=f"any of {', '.join(HOSTS)} (default: all)")
    parser.add_argument("--bin", type=Path, required=True, help="the mcplint to check")
    parser.add_argument("--newest", action="store_true", help="run the newest versions, and not those of the profiles")
    parser.add_argument("--only", choices=COMPARISONS, help="run only this part")
    parser.add_argument("--write", action="store_true", help="write the table in the manual")
    options = parser.parse_args()
    names, parts = options.hosts or list(HOSTS), [options.only] if options.only else list(COMPARISONS)
    is_whole = names == list(HOSTS) and not options.only
    if not set(names) <= HOSTS.keys():
        parser.error(f"the hosts are {', '.join(HOSTS)}")
    if options.write and not is_whole:
        parser.error("--write needs every host and every part")
    installed = (ROOT / "target/hosts" / ("newest" if options.newest else "")).resolve()
    launchers.install([HOSTS[name] for name in names], installed, options.newest)

    # The start-ups mostly sleep. The other parts start many processes, which must not run into a host's time limit.
    with ThreadPoolExecutor(len(names)) as sleeping, ThreadPoolExecutor(2) as working:
        runs = {
            (name, part): (sleeping if part == "start-up" else working).submit(
                run, options.bin.resolve(), installed, name, part
            )
            for part in parts
            for name in names
        }
    checks: dict[str, list[compare.Check]] = {}
    has_passed = True
    for name in names:
        failures = [f"{part}: {error}" for part in parts if (error := runs[name, part].exception())]
        checks[name] = [it for part in parts if not runs[name, part].exception() for it in runs[name, part].result()]
        failures += [
            f"{it.tool.name[:40]}: {it.subject}: the host gives {it.seen!r}, and mcplint says {it.predicted!r}"
            for it in checks[name]
            if it.seen != it.predicted
        ]
        version, pinned = HOSTS[name].installed_version(installed), HOSTS[name].profile["measured"]["version"]
        verdict = f"{len(failures)} differences from" if failures else f"{len(checks[name])} checks agree with"
        print(f"{name} {version}: {verdict} the profile of {pinned}", *failures, sep="\n  ")
        has_passed &= not failures
    if is_whole and has_passed:
        titles = {name: host.profile["title"] for name, host in HOSTS.items()}
        has_passed = update_table(compare.table(checks, titles), options.write)
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
