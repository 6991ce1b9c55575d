"""Times training on a GPU beside the CPU and the peers: gpu.py BINARY PEERS [VMS STEPS PEER_DEVICE]

It needs only Python. The peers are timed too if PEERS has train_peer.py and prototype.py, and this
Python has their libraries. Fleet takes four times STEPS. The last three arguments are for trying the script
without a GPU.
"""

import math
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BINARY, PEERS, *REST = sys.argv[1:]
VMS, STEPS, PEER_DEVICE = (int(REST[0]), int(REST[1]), REST[2]) if REST else (1000, 500, "cuda")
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


def peer(name: str, command: str, seconds_for_a_unit: float, ours: float) -> None:
    """Its steps alone, without reading, compilation or validation. The last number that it prints is their time."""
    try:
        run = subprocess.run(
            [sys.executable, *command.split()], check=True, capture_output=True, text=True, timeout=LONGEST_PEER
        )
    except subprocess.CalledProcessError as error:
        print(f"  {name} did not run: {error.stderr.strip().splitlines()[-1:]}")
    except subprocess.TimeoutExpired:
        print(f"  {name} did not finish in {LONGEST_PEER} s")
    else:
        theirs = float(run.stdout.split()[-1]) * seconds_for_a_unit
        print(f"  {name}: {theirs:.1f} s ({theirs / ours:.2f}x ours)", flush=True)


def compare(folder: Path, flags: str) -> float:
    gpu, cpu = (train(folder, f"--method {flags} --device {device}") for device in ("cuda", "cpu"))
    print(f"{flags}, {VMS} VMs: {gpu:.1f} s on the GPU, {cpu:.1f} s on the CPU ({cpu / gpu:.2f}x)", flush=True)
    return gpu


with tempfile.TemporaryDirectory() as name:
    write_fleet(Path(name))
    ours = compare(Path(name), f"per-vm --horizon 5m --batch-size 64 --steps {STEPS}")
    for engine in ("torch", "torch-compile", "jax"):
        flags = f"{engine} --device {PEER_DEVICE} --models {2 * VMS} --batch 64 --steps 50"
        peer(engine, f"{PEERS}/train_peer.py {flags}", STEPS * 2 * VMS / 1000, ours)
    ours = compare(Path(name), f"fleet --steps {4 * STEPS}")
    peer("prototype", f"{Path(__file__).parent}/fleet_peer.py {PEERS} {PEER_DEVICE} {VMS}", 2 * 4 * STEPS, ours)
