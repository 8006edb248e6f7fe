"""Race terminal coding agents against a scripted model and print the medians."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil

from tests.benchmarks.race import goals
from tests.benchmarks.race.contenders import CONTENDERS, NEEDS, PEERS
from tests.benchmarks.race.events import EVENTS, DidNotFinish, Lane, takes_part, warm_up


@dataclass
class Result:
    samples: dict[str, list[float]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    other_load: dict[str, list[float]] = field(default_factory=dict)  # cores busy with other work


def isolate() -> None:
    """Continue as init of new network and PID namespaces that have only loopback."""
    if os.getpid() != 1 or [name for _, name in socket.if_nameindex()] != ["lo"]:
        flags = ["--net", "--pid", "--kill-child", "--mount-proc"]
        flags += ["--map-root-user"] if os.geteuid() else []
        os.execvp("unshare", ["unshare", *flags, sys.executable, "-m", __package__, *sys.argv[1:]])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def _other_cpu() -> float:
    machine = psutil.cpu_times()
    return machine.user + machine.nice + machine.system - sum(os.times()[:4])


def run(lane: Lane, events: list[str], result: Result) -> None:
    try:
        warm_up(lane)
    except DidNotFinish as failure:
        result.failures.append(f"warm-up: {failure}")
        return
    for event in events:
        began, other = time.monotonic(), _other_cpu()
        try:
            for metric, value in EVENTS[event](lane):
                result.samples.setdefault(metric, []).append(round(value, 3))
        except DidNotFinish as failure:
            result.failures.append(f"{event}: {failure}")
        took = time.monotonic() - began
        load = round(max(0, _other_cpu() - other) / took, 2)
        result.other_load.setdefault(event, []).append(load)
        print(f"{lane.name} {event}: {took:.0f} s, other load {load} cores", file=sys.stderr)


def table(results: dict[str, Result]) -> str:
    def cell(values: list[float] | None) -> str:
        if not values:
            return "-"
        median = statistics.median(values)
        return f"{median:.{0 if median >= 100 else 1 if median >= 10 else 2}f}"

    lines = [f"| | {' | '.join(results)} |", "|---" * (len(results) + 1) + "|"]
    for metric in dict.fromkeys(name for each in results.values() for name in each.samples):
        cells = (cell(each.samples.get(metric)) for each in results.values())
        lines.append(f"| {metric} | {' | '.join(cells)} |")
    lines += [f"\n{name}, {why}" for name, each in results.items() for why in each.failures]
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contenders", nargs="*", metavar="NAME", help=f"of {', '.join(CONTENDERS)}")
    parser.add_argument("--events", nargs="+", choices=EVENTS, default=list(EVENTS))
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--patience", type=float, default=60, help="longest single wait, seconds")
    parser.add_argument("--scratch", type=Path, default=Path.home() / ".cache/tui-race")
    parser.add_argument("--json", type=Path, help="write every sample to this file")
    args = parser.parse_args()
    args.contenders = args.contenders or list(goals.NEEDED)
    needed = ("unshare", "ip", "git", "bwrap", "socat", "npm", *NEEDS)
    if missing := [program for program in needed if not shutil.which(program)]:
        parser.error(f"it needs {', '.join(missing)}")
    if int(subprocess.check_output(["node", "--version"])[1:].partition(b".")[0]) < 22:
        parser.error("it needs Node.js 22 or later")
    for name in args.contenders:
        if name not in CONTENDERS:
            parser.error(f"there is no contender named {name}")
        if not CONTENDERS[name].program.exists():
            PEERS.mkdir(parents=True, exist_ok=True)
            subprocess.run(CONTENDERS[name].install, shell=True, cwd=PEERS, check=True)
    isolate()
    sys.setswitchinterval(0.0005)  # the server's thread must not delay the terminal's clock
    results = {name: Result() for name in args.contenders}
    for name in args.contenders * args.rounds:
        events = [event for event in args.events if takes_part(name, event)]
        run(Lane(name, args.scratch.resolve(), args.patience), events, results[name])
        if args.json:
            args.json.write_text(json.dumps({k: asdict(v) for k, v in results.items()}) + "\n")
    print(table(results))
    print(goals.report({name: each.samples for name, each in results.items()}))
    return int(any(result.failures for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
