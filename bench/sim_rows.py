# SPDX-License-Identifier: BSD-2-Clause
"""The simulator: packet-hops a second of processor time, set-up included; an allreduce."""

from __future__ import annotations

import json
import os
import time
from dataclasses import dataclass

from machine import Failure, Machine
from row import Row

ALLREDUCE = "fat-tree:16 --pattern allreduce --size 1M"


@dataclass(frozen=True)
class Simulation:
    """The unit chooses the figure: millions of packet-hops a second, time, or memory."""

    options: str
    unit: str = "M/s"

    def take(self, machine: Machine) -> float:
        # A child's peak memory starts at its parent's size, so a small parent has to measure it.
        command = ["time", "--format", "%M", "softib", "sim", *self.options.split(), "--json"]
        start = time.perf_counter()
        with machine.started(command) as process:
            output = process.stdout.read() if process.stdout else ""
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        seconds = time.perf_counter() - start
        if process.returncode:
            raise Failure(f"softib sim {self.options} failed:\n{output[-2000:]}")
        report, peak_kib = output.splitlines()[-2:]
        hops = int(json.loads(report)["packet_hops"])
        figures: dict[str, float] = {"M/s": hops / (usage.ru_utime + usage.ru_stime) / 1e6,
                                     "s": seconds, "MB": int(peak_kib) * 1024 / 1e6}
        return figures[self.unit]


def rate_row(key: str, topology: str, title: str, options: str, target: float) -> Row:
    return Row(key, f"`softib sim {topology}`, {title}: packet-hops",
               Simulation(f"{topology} {options}"), target=target)


ROWS = [
    rate_row("sim-streams", "fat-tree:8", "permutation", "--pattern permutation --size 32M", 5),
    rate_row("sim-uniform", "fat-tree:8", "uniform at half load", "--load 0.5 --size 8M", 5),
    rate_row("sim-large-streams", "fat-tree:28", "permutation", "--pattern permutation", 2.5),
    rate_row("sim-large-uniform", "fat-tree:28", "uniform at half load", "--load 0.5 --size 512K",
             2.5),
    Row("sim-allreduce", "`softib sim`, a 1 MiB allreduce over 1,024 hosts",
        Simulation(ALLREDUCE, "s"), target=60, most_rounds=1),
    Row("sim-allreduce", "its memory", Simulation(ALLREDUCE, "MB"), target=1000, most_rounds=1),
]
