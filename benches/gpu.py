"""Times training on a GPU beside the CPU and the peers: gpu.py BINARY PEERS [VMS]

It needs only Python. The peers are timed too if PEERS has train_peer.py and this Python has them.
"""

import math
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BINARY, PEERS, *REST = sys.argv[1:]
VMS, STEPS = int(REST[0]) if REST else 1000, 500
LONGEST_PEER = 90


def write_fleet(folder: Path) -> None:
    for vm in range(VMS):
        noise = random.Random(vm)
        days = (0.4 + 0.3 * math.sin(step * math.tau / 288 + vm) for step in range(4032))
        rows = (
            f"{1_704_067_200 + 300 * step},{day + 0.1 * noise.random():.4f},{day / 2 + 0.1 * noise.random():.4f}\n"
            for step, day in enumerate(days)
        )
        (folder / f"vm-{vm}.csv").write_text("timestamp,cpu,memory\n" + "".join(rows))


def train(folder: Path, flags: str) -> float:
    """The whole command, with reading, validation and saving."""
    started = time.perf_counter()
    subprocess.run([BINARY, "train", folder, "--out", "/dev/null", *flags.split()], check=True, capture_output=True)
    return time.perf_counter() - started


def peer(engine: str) -> float | None:
    """Its steps alone, without compilation."""
    flags = f"{engine} --device cuda --models {2 * VMS} --batch 64 --steps 50"
    try:
        command = [sys.executable, f"{PEERS}/train_peer.py", *flags.split()]
        output = subprocess.run(command, check=True, capture_output=True, text=True, timeout=LONGEST_PEER).stdout
    except subprocess.SubprocessError:
        return None
    return float(re.findall(r"[0-9.]+", output)[-1]) * STEPS * 2 * VMS / 1000


with tempfile.TemporaryDirectory() as name:
    write_fleet(Path(name))
    for method in ("per-vm --horizon 5m", "fleet"):
        gpu, cpu = (train(Path(name), f"--method {method} --device {device}") for device in ("cuda", "cpu"))
        print(f"{method}, {VMS} VMs: {gpu:.1f} s on the GPU, {cpu:.1f} s on the CPU ({cpu / gpu:.2f}x)", flush=True)
        for engine in ("torch", "torch-compile", "jax") if method != "fleet" else ():
            theirs = peer(engine)
            print(f"  {engine}: " + (f"{theirs:.1f} s ({theirs / gpu:.2f}x ours)" if theirs else "did not run"))
