"""Repeats the paper's evaluation: paper.py BINARY TRACES OUT [PART...]

It prints each table, and draws the figures into OUT. Everything goes through the command line, one
step ahead from every origin of the test span. The error is the paper's: the mean over the loads of
each one's RMSE. Each run's result is kept under target/, so an interrupted evaluation carries on.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

BINARY, TRACES, OUT, *CHOSEN = sys.argv[1:]
SEEDS = range(10)
WORK = Path("target/paper") / hashlib.sha256(Path(BINARY).read_bytes()).hexdigest()[:12]
NAMES = {
    "last-value": "Last value",
    "arima": "ARIMA",
    "holt-winters": "Holt-Winters",
    "svr": "SVR",
    "linear": "LR",
    "bilstm": "BiLSTM",
    "per-vm": "PerVm (TSF)",
    "fleet": "Fleet",
}
SEEDED = ("bilstm", "per-vm", "fleet")


@dataclass(frozen=True)
class Data:
    name: str
    path: Path
    train: int


def saved(name: str, loads: pd.DataFrame, train: int) -> Data:
    """Each row is one step, as in the paper."""
    path = WORK / f"{re.sub(r'[^a-zA-Z0-9]+', '_', name)}.csv"
    loads.assign(timestamp=1_376_352_000 + 300 * np.arange(len(loads)), vm="vm").to_csv(path, index=False)
    return Data(name, path, train)


def published(number: int) -> pd.DataFrame:
    raw = pd.read_csv(f"{TRACES}/raw/bitbrains-{number}.csv", sep=";", skipinitialspace=True).rename(columns=str.strip)
    memory = raw["Memory usage [KB]"] / raw["Memory capacity provisioned [KB]"]
    return pd.DataFrame({"cpu": raw["CPU usage [%]"] / 100, "memory": memory.fillna(0)}).clip(0, 1)


def datasets() -> list[Data]:
    wave = pd.DataFrame({"cpu": 0.5 + 0.5 * np.sin(np.arange(2591)), "memory": 0.5})
    real = [
        saved(f"{name}, {span}", published(number)[:rows], train)
        for span, rows, train in (("2,591 rows", 2591, 1728), ("3 weeks", 6048, 4032))
        for name, number in (("WS-1", 223), ("WS-2", 997))
    ]
    return [*real, saved("WS-3", wave, 1728)]


def backtest(data: Data, flags: str) -> dict[str, Any]:
    """Each series' RMSE and pinball loss, and the seconds for training and forecasting."""
    kept = WORK / hashlib.sha256(f"{data}{flags}".encode()).hexdigest()
    if not kept.exists():
        with tempfile.NamedTemporaryFile() as file:
            usual = f"--train {300 * data.train}s --threads 1 --no-replay --forecasts {file.name}"
            command = [BINARY, "backtest", str(data.path), *usual.split(), *flags.split()]
            told = subprocess.run(command, check=True, capture_output=True, text=True).stderr
            rows = pd.read_csv(file.name, parse_dates=["time"])
        rows["timestamp"] = (rows["time"] - pd.Timestamp(0, tz="UTC")) // pd.Timedelta(seconds=1)
        rows = rows.merge(pd.read_csv(data.path).melt(["timestamp", "vm"], var_name="load"))
        misses = {level: rows["value"] - rows[f"p{level * 100:.0f}"] for level in (0.1, 0.5, 0.9)}
        rows["pinball"] = sum(np.maximum(level * miss, (level - 1) * miss) for level, miss in misses.items()) / 3
        rows["squared"] = (rows["value"] - rows["mean"]) ** 2
        means = rows.groupby(["load", "vm"])[["squared", "pinball"]].mean()
        seconds = [float(text) for text in re.findall(r"in ([0-9.]+) s", told)]
        found = {"rmse": list(means["squared"] ** 0.5), "pinball": list(means["pinball"]), "seconds": seconds}
        kept.write_text(json.dumps(found))
    return dict(json.loads(kept.read_text()))


def over_seeds(data: Data, flags: str, seeds: Iterable[int]) -> list[dict[str, Any]]:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(lambda seed: backtest(data, f"{flags} --seed {seed}"), seeds))


def errors(data: Data, method: str, flags: str = "") -> list[float]:
    runs = over_seeds(data, f"--horizon 5m --stride 1 --method {method}{flags}", SEEDS if method in SEEDED else [0])
    return [float(np.mean(run["rmse"])) for run in runs]


def table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> None:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (header, *rows)]
    print(lines[0], "|-" * (lines[0].count("|") - 1) + "|", *lines[1:], "", sep="\n", flush=True)


def spread(values: list[float]) -> str:
    return f"{np.mean(values):.4f}" + (f" ± {np.std(values):.4f}" if len(values) > 1 else "")


def panels(count: int, height: float = 3.0) -> list[Any]:
    return list(plt.subplots(1, count, figsize=(10, height), layout="constrained")[1])


def draw(name: str) -> None:
    plt.savefig(Path(OUT) / f"{name}.svg", metadata={"Date": None})
    plt.close()


def dependence() -> None:
    """Table 1 and figure 1."""
    rows, (density, distribution), edges = [], panels(2), np.linspace(0, 1, 21)
    for data in [*DATA[:2], DATA[4]]:
        found = json.loads(subprocess.check_output([BINARY, "inspect", data.path, "-o", "json"]))
        pair = found["mic"]["pairs"][0]
        for load, own in found["loads"].items():
            mic = "{p10:.2f}, {p50:.2f}, {p90:.2f}".format(**pair)
            rows.append([data.name, load, *(f"{own[key]:.4f}" for key in ("mean", "deviation", "max")), mic])
        if data != DATA[4]:
            density.stairs(pair["density"], edges, label=data.name)
            distribution.plot(edges, [0, *pair["distribution"]])
    density.set(xlabel="MIC over 228 steps", ylabel="density")
    distribution.set(xlabel="MIC over 228 steps", ylabel="distribution")
    density.legend()
    draw("mic")
    table(["Data", "Load", "Mean", "Deviation", "Max", "MIC p10, p50, p90"], rows)


def accuracy() -> None:
    """Figure 5."""
    found = {data: {method: errors(data, method) for method in NAMES} for data in DATA}
    for panel, (data, own) in zip(panels(len(DATA)), found.items(), strict=True):
        means, deviations = ([measure(values) for values in own.values()] for measure in (np.mean, np.std))
        panel.errorbar(means, list(NAMES.values()), xerr=deviations, fmt="o", markersize=4)
        panel.set(title=data.name, xlabel="mean RMSE")
        if data == DATA[4]:
            panel.set_xscale("symlog", linthresh=1e-3)
        panel.tick_params(labelleft=data == DATA[0], labelsize=8)
        panel.grid(axis="y", alpha=0.3)
    draw("accuracy")
    rows = ([name, *(spread(found[data][method]) for data in DATA)] for method, name in NAMES.items())
    table(["Method", *(data.name for data in DATA)], rows)


def timing() -> None:
    """Figure 6. A BiLSTM is timed with one setting, and without its grid search."""
    fleet = pd.read_csv(f"{TRACES}/materna.csv.gz").pivot(index="timestamp", columns="vm", values=["cpu", "memory"])
    columns, counts = fleet.to_numpy()[:, [0, 12, 1, 13, 2, 14, 3, 15]], range(1, 9)
    seconds: dict[str, list[Any]] = {method: [] for method in ("bilstm", "per-vm", "fleet")}
    for count in counts:
        data = saved(f"{count} loads", pd.DataFrame(columns[:, :count]).add_prefix("load"), 4032)
        for method, own in seconds.items():
            flags = f"--horizon 5m --stride 1 --no-search --method {method} --seed"
            seeds = SEEDS[:1] if method == "fleet" else SEEDS
            own.append(np.median([backtest(data, f"{flags} {seed}")["seconds"] for seed in seeds], axis=0))
    for side, (panel, title) in enumerate(zip(panels(2), ("Training", "2,016 forecasts"), strict=True)):
        for method, own in seconds.items():
            panel.plot(counts, [both[side] for both in own], "o-", label=NAMES[method])
        panel.set(title=title, xlabel="loads", ylabel="seconds on one core", ylim=0)
        panel.legend()
    draw("time")
    rows = (
        [NAMES[method], *(f"{own[at][side]:.3f}" for side in (0, 1) for at in (0, 7))]
        for method, own in seconds.items()
    )
    table(["Method", "Training, 1 load", "8 loads", "Forecasts, 1 load", "8 loads"], rows)


def sweep(name: str, flag: str, values: list[float], more: str = "") -> None:
    rows = []
    for panel, data in zip(panels(2), DATA[:2], strict=True):
        found = [errors(data, "per-vm", f" {flag} {value}{more}") for value in values]
        panel.boxplot(found, tick_labels=values, showmeans=True, meanline=True, medianprops={"linewidth": 0})
        panel.set(title=data.name, xlabel=flag, ylabel="mean RMSE")
        rows.append([data.name, *map(spread, found)])
    draw(name)
    table([flag, *values], rows)


def delta() -> None:
    """Figure 7, for the enhanced network alone."""
    sweep("delta", "--delta", [0, 0.05, 0.1, 0.15, 0.2], " --only enhanced")


def window() -> None:
    """Figure 8."""
    sweep("window", "--window-size", [4, 8, 16, 32])


def questions() -> None:
    """SFE beside chance, and joint loads beside separate ones, an hour ahead on both fleets."""
    forms = {"plain samples": ["--only plain"]}
    forms |= {f"SFE: {form}": [f"--only enhanced --sfe {form}"] for form in ("paper", "long", "weighted", "random")}
    forms["each load alone"] = ["--loads cpu", "--loads memory"]
    columns = {}
    for fleet in ("bitbrains", "materna"):
        data = Data(fleet, Path(TRACES) / f"{fleet}.csv.gz", 4032)
        for method, seeds in (("per-vm", SEEDS[:3]), ("fleet --steps 400", SEEDS[:2])):

            def losses(parts: list[str], data: Data = data, method: str = method, seeds: range = seeds) -> Any:
                usual = f"--stride 13 --method {method}"
                parts = [part if "--loads" in part else f"--loads cpu,memory {part}" for part in parts]
                runs = [[run["pinball"] for run in over_seeds(data, f"{usual} {part}", seeds)] for part in parts]
                return np.log(np.hstack(runs) + 1e-4).mean(axis=1)

            plain = losses(forms["plain samples"]).mean()
            ratios = [np.exp(losses(parts) - plain) for parts in forms.values()]
            columns[f"{fleet.title()}, {method.split()[0]}"] = [f"{own.mean():.3f} ± {own.std():.3f}" for own in ratios]
    table(["Pinball loss beside the plain network's", *columns], zip(forms, *columns.values(), strict=True))


WORK.mkdir(parents=True, exist_ok=True)
Path(OUT).mkdir(parents=True, exist_ok=True)
plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "paper", "font.size": 9}
DATA = datasets()
PARTS: list[Callable[[], None]] = [dependence, accuracy, timing, delta, window, questions]
for part in PARTS:
    if not CHOSEN or part.__name__ in CHOSEN:
        part()
