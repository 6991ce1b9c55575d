"""Times vmforecast beside its peers, in one run: speed.py BINARY CSV_FOLDER [PART...]

This Python needs torch, jax and chronos-forecasting, and
MINEPY_PYTHON names one with minepy. Everything but the fleet runs is pinned to one core.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

BINARY, FOLDER, *CHOSEN = sys.argv[1:]
ONE_CORE = ["taskset", "-c", str(max(os.sched_getaffinity(0)))]
# Files that cover the whole month, so that every VM is alive at the end.
FILES = [str(file) for file in sorted(Path(FOLDER).glob("*.csv")) if file.read_bytes().count(b"\n") > 8000]

MINEPY = """
import json, sys, timeit, numpy, minepy
x, y = map(numpy.array, json.loads(sys.argv[1]))
print(min(timeit.repeat(lambda: minepy.MINE(alpha=0.6, c=15).compute_score(x, y), number=1, repeat=50)))
"""
CHRONOS = """
import time, torch, chronos
model, past = chronos.BaseChronosPipeline.from_pretrained("amazon/chronos-2"), torch.rand(14, 2, 2048)
model.predict_quantiles(past[:1], 12)
started = time.process_time()
model.predict_quantiles(past, 12, batch_size=14)
print((time.process_time() - started) / 14)
"""


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    mib: float
    output: str


def run(*command: str) -> Run:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=output, stderr=errors).pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if status:
            raise SystemExit(f"{' '.join(command)[:200]} failed:\n{errors.read()[-2000:]}")
        return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output.read())


def forecast(vms: int, flags: str, threads: int = 1) -> Run:
    pin = ONE_CORE if threads == 1 else []
    return run(*pin, BINARY, "forecast", *FILES[:vms], "-o", "csv", f"--threads={threads}", *flags.split())


def parts() -> None:
    """The training step, MIC and reading."""
    run("cargo", "bench", "--no-run", "--bench", "parts")
    ours = json.loads(run(*ONE_CORE, "cargo", "bench", "--bench", "parts", "--", FOLDER).output)
    print(f"One core's peak: {ours['peak_flops'] / 1e9:.0f} GFLOP/s")
    for batch in (32, 128):
        flags = f"--loads cpu,memory --method per-vm --horizon 5m --delta 0 --batch-size {batch} --steps"
        short, long = (min(forecast(1, f"{flags} {steps}").seconds for _ in range(3)) for steps in (1, 501))
        step = (long - short) / 1000  # 500 steps for the VM, and 500 for the total
        share = ours["flops_per_sample"] * batch / step / ours["peak_flops"]
        print(f"Batch {batch}: {step * 1000:.3f} ms a step, {share:.0%} of the peak")
        for peer in ("torch", "torch-compile", "jax"):
            output = run(
                *ONE_CORE, sys.executable, f"{Path(__file__).parent}/per_vm_peer.py", peer, f"--batch={batch}"
            ).output
            theirs = float(re.findall(r"[0-9.]+", output)[-1])
            print(f"  {peer}: {theirs:.3f} ms, {theirs / step / 1000:.2f}x ours")
    for loads, share in ours["phi_share"].items():
        print(f"MIC and SFE at {loads} loads: {share:.1%} of a training run")
    theirs = float(run(*ONE_CORE, os.environ["MINEPY_PYTHON"], "-c", MINEPY, json.dumps(ours["mic_series"])).output)
    print(f"MIC of 228 points: {ours['mic_seconds'] * 1000:.2f} ms; minepy {theirs / ours['mic_seconds']:.1f}x ours")
    print(f"Reading CSV: {ours['csv_rate'] / 1e6:.0f} MB/s; decoding a reply: {ours['decoding_rate'] / 1e6:.0f} MB/s")
    idle = forecast(1, "--method last-value --horizon 5m").mib
    full = run(BINARY, "forecast", FOLDER, "--method=last-value", "--horizon=5m", "--history=31d").mib
    print(f"Reading all files: {(full - idle) * 2**20 / ours['csv_values']:.1f} bytes a sample at the peak")


def threads() -> None:
    for method, vms in (("per-vm", 11), ("fleet", 11)):
        one, two = (forecast(vms, f"--loads cpu,memory --method {method}", count) for count in (1, 2))
        same = "the same" if one.output == two.output else "DIFFERENT"
        print(f"{method}, {vms} VMs: two cores are {one.seconds / two.seconds:.2f}x one, with {same} results")


def scaling() -> None:
    for method, vms in (("per-vm --steps 100", 2), ("fleet --steps 100", 20), ("pretrained", 100)):
        flags = f"--loads cpu,memory --method {method}"
        base = forecast(vms, f"{flags} --history 3d")
        cases = (
            ("VMs", 10, "--history 3d"),
            ("history", 1, "--history 30d"),
            ("horizon", 1, "--history 3d --horizon 10h"),
        )
        grown = ((name, forecast(vms * factor, f"{flags} {more}")) for name, factor, more in cases)
        ratios = (
            f"{name} {big.seconds / base.seconds:.1f}x time, {big.mib / base.mib:.1f}x memory" for name, big in grown
        )
        print(f"{method} on {vms} VMs, ten times the: {'; '.join(ratios)}")


def fleet() -> None:
    large = forecast(1000, "--loads cpu,memory", threads=2)
    print(f"fleet on {len(FILES[:1000])} VMs and 14 days, two cores: {large.seconds:.0f} s, {large.mib:.0f} MiB")

    def cost(stride: int) -> tuple[float, int]:
        with tempfile.NamedTemporaryFile("r") as rows:
            flags = f"--loads cpu,memory --method pretrained --no-replay --train 14d --stride {stride} --forecasts {rows.name}"
            seconds = run(*ONE_CORE, BINARY, "backtest", *FILES[:20], *flags.split()).cpu_seconds
            return seconds, Path(rows.name).read_text().count("\n") // 24

    (few_seconds, few), (many_seconds, many) = cost(4000), cost(10)
    each = (many_seconds - few_seconds) / (many - few)
    theirs = float(run(*ONE_CORE, sys.executable, "-c", CHRONOS).output)
    print(f"One VM's forecast, scored and written: {each * 1000:.2f} CPU ms; Chronos-2 {theirs / each:.0f}x ours")


PARTS: list[Callable[[], None]] = [parts, threads, scaling, fleet]
for part in PARTS:
    if not CHOSEN or part.__name__ in CHOSEN:
        part()
        sys.stdout.flush()
