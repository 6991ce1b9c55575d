"""Prints the seconds that a tuning step of PEERS/prototype.py takes, views included: fleet_peer.py PEERS DEVICE VMS

A step has as many series as ours has: 64 VMs with two loads.
"""

import importlib
import sys
import time

import torch

PEERS, DEVICE, VMS = sys.argv[1:]
STEPS = 100

# Before the import, so that the prototype's own constants are on the device too.
torch.set_default_device(DEVICE)
sys.path.insert(0, PEERS)
prototype = importlib.import_module("prototype")
network, fleet = prototype.Network(), torch.rand(int(VMS), 2, 4032)


def train() -> float:
    started = time.perf_counter()
    prototype.train(network, fleet, STEPS, 4e-4, batch=64)
    # Reading a weight waits for the device.
    network.step.sum().item()
    return time.perf_counter() - started


print(min(train(), train()) / STEPS)
