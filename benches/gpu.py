"""Times training on a GPU beside the CPU and the peers: gpu.py BINARY [VMS STEPS PEER_DEVICE]

It needs only Python. The peers are timed too if this Python has torch and jax. Fleet takes four times STEPS.
The last three arguments are for trying the script without a GPU.
"""

import math
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BINARY, *REST = sys.argv[1:]
HERE = Path(__file__).parent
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
    subprocess.run(
        [BINARY, "train", folder, "--out", "/dev/null", *flags.split()], check=True, stdout=subprocess.DEVNULL
    )
    return time.perf_counter() - started


def peer(name: str, command: str, seconds_for_a_unit: float, ours: float) -> None:
    """Its steps alone, without reading, compilation or validation. The last number that it prints is their time."""
    try:
        run = subprocess.run(
            [sys.executable, *command.split()], check=True, capture_output=True, text=True, timeout=LONGEST_PEER
        )
    except subprocess.CalledProcessError as error:
        print(f"{name} did not run: {error.stderr.strip().splitlines()[-1:]}")
    except subprocess.TimeoutExpired:
        print(f"{name} did not finish in {LONGEST_PEER} s")
    else:
        theirs = float(run.stdout.split()[-1]) * seconds_for_a_unit
        print(f"{name}: {theirs:.1f} s ({theirs / ours:.2f}x ours)", flush=True)


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    write_fleet(folder)
    methods = {"per-vm --horizon 5m --batch-size 64": STEPS, "fleet": 4 * STEPS}
    ours = {}
    # The GPU's figures come first, in case the time runs out.
    for method, steps in methods.items():
        bare, whole = (train(folder, f"--method {method} --device cuda --steps {count}") for count in (1, steps))
        print(f"{method}, {VMS} VMs: {whole:.1f} s on the GPU, and {bare:.1f} s with one step", flush=True)
        ours[method] = whole
    per_vm, fleet = ours.values()
    peer("fleet in PyTorch", f"{HERE}/fleet_peer.py {PEER_DEVICE} {VMS}", 8 * STEPS, fleet)
    for engine in ("torch", "jax", "torch-compile"):
        flags = f"{engine} --device {PEER_DEVICE} --models {2 * VMS} --batch 64 --steps 50"
        peer(f"per-vm in {engine}", f"{HERE}/per_vm_peer.py {flags}", STEPS * 2 * VMS / 1000, per_vm)
    for method, steps in methods.items():
        on_cpu = train(folder, f"--method {method} --device cpu --steps {steps}")
        print(f"{method}: {on_cpu:.1f} s on the CPU ({on_cpu / ours[method]:.2f}x the GPU's)", flush=True)
