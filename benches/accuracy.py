"""Scores vmforecast beside simple baselines in many settings: accuracy.py BINARY TRACES [METHOD...]

The baselines and the scores are computed here, apart from the product's own. A figure is the pinball
loss of p10, p50 and p90 as a ratio to the last value's, in a geometric mean over the series.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Array = NDArray[np.float64]
Ticks = NDArray[np.int64]
LEVELS = np.array([0.1, 0.5, 0.9])
HOUR, DAY = 3600, 86400
TRAIN = 14 * DAY


@dataclass(frozen=True)
class Setting:
    name: str
    loads: tuple[str, ...] = ("cpu", "memory")
    step: int = 300
    horizon: int = HOUR
    history: int = TRAIN
    stride: int = 41
    total: bool = False


SETTINGS = [
    Setting("default"),
    Setting("disk and network", loads=("disk", "network")),
    Setting("fleet total", total=True, stride=7),
    Setting("24-hour horizon", horizon=DAY),
    Setting("1-hour steps, 6 ahead", step=HOUR, horizon=6 * HOUR, stride=5),
    Setting("1 hour of history", history=HOUR),
    Setting("1 day of history", history=DAY),
    Setting("3 days of history", history=3 * DAY),
    Setting("10 days of history", history=10 * DAY),
]


def prepare(path: Path, setting: Setting) -> pd.DataFrame:
    """A column for each load and VM, a row for each step."""
    table = pd.read_csv(path).pivot(index="timestamp", columns="vm", values=list(setting.loads))
    if setting.total:
        table = pd.DataFrame({(f"total_{load}", "all"): table[[load]].sum(axis=1) for load in setting.loads})
    table = table.groupby(table.index.to_numpy() // setting.step * setting.step).mean()
    return table.rename_axis(index="timestamp").rename_axis(columns=["load", "vm"])


def baselines(values: Array, setting: Setting) -> dict[str, Callable[[Ticks], Array]]:
    """Each takes origins, and gives points by series, origin and step. None needs more than the history."""
    ahead, day = np.arange(1, setting.horizon // setting.step + 1), DAY // setting.step
    hour, days = max(HOUR // setting.step, 3), min(setting.history // DAY, 7)

    def recent(steps: int) -> Callable[[Ticks], Array]:
        return lambda at: np.median(values[:, at[:, None] - np.arange(steps)], -1)[..., None] + 0 * ahead

    def earlier(*lags: int) -> Callable[[Ticks], Array]:
        return lambda at: np.median([values[:, at[:, None] + ahead - lag * day] for lag in lags], 0)

    found = {"last value": recent(1), "median of the last hour": recent(hour)}
    if days >= 1:
        found |= {"yesterday": earlier(1), "median of the last days": earlier(*range(1, days + 1))}
    return found | ({"last week": earlier(7)} if days >= 7 else {})


def forecast(binary: str, method: str, table: pd.DataFrame, setting: Setting) -> Array:
    """Quantiles by series, origin, step and level."""
    with tempfile.TemporaryDirectory() as folder:
        table.stack("vm", future_stack=True).to_csv(f"{folder}/in.csv")
        flags = f"--train {TRAIN}s --stride {setting.stride} --horizon {setting.horizon}s --method {method}"
        flags += " --no-replay"
        flags += f" --history {setting.history}s" if setting.history < TRAIN else ""
        command = [binary, "backtest", f"{folder}/in.csv", "--forecasts", f"{folder}/out.csv", *flags.split()]
        subprocess.run(command, check=True, capture_output=True)
        rows = pd.read_csv(f"{folder}/out.csv").set_index(["load", "vm"]).sort_index(kind="stable")
    series = [rows.loc[[column], ["p10", "p50", "p90"]].to_numpy() for column in table.columns]
    return np.reshape(series, (len(series), -1, setting.horizon // setting.step, 3))


def compare(binary: str, path: Path, setting: Setting, methods: list[str]) -> str:
    table = prepare(path, setting)
    values: Array = table.to_numpy().T
    train, ahead = TRAIN // setting.step, np.arange(1, setting.horizon // setting.step + 1)
    origins = np.arange(train - 1, values.shape[1] - len(ahead), setting.stride)
    truth = values[:, origins[:, None] + ahead, None]
    ratio = setting.loads == ("cpu", "memory") and not setting.total
    floor = 1e-4 if ratio else 1e-4 * values.mean(1) + 1e-9

    def loss(quantiles: Array) -> Array:
        miss = truth - quantiles.clip(0, 1 if ratio else None)
        return np.asarray(np.maximum(LEVELS * miss, (LEVELS - 1) * miss).mean((1, 2, 3)) + floor)

    # A baseline's quantiles come from its errors in the second week, however short the history is.
    past = np.arange(train // 2, train - len(ahead), 1 + len(ahead) // 50)
    losses = {}
    for name, points in baselines(values, setting).items():
        spread = np.quantile(values[:, past[:, None] + ahead] - points(past), LEVELS, axis=1)
        losses[name] = loss(points(origins)[..., None] + np.moveaxis(spread, 0, -1)[:, None])

    def score(own: Array) -> float:
        return float(np.exp(np.log(own / losses["last value"]).mean()))

    best = min(losses, key=lambda name: score(losses[name]))
    cells = [f"{score(losses[best]):.3f} ({best})"]
    for method in methods:
        quantiles = forecast(binary, method, table, setting)
        covered = (truth[..., 0] <= quantiles[..., 2] + np.reshape(floor, (-1, 1, 1)) / 2).mean()
        cells.append(f"{score(loss(quantiles)):.3f} ({covered:.0%})")
    return " | ".join(cells)


def main() -> None:
    binary, traces, *chosen = sys.argv[1:]
    methods = chosen or ["pretrained"]
    print(f"| Fleet | Setting | Best baseline | {' | '.join(f'{method} (p90 covers)' for method in methods)} |")
    print("|-" * (3 + len(methods)) + "|")
    for fleet in ("bitbrains", "materna"):
        for setting in SETTINGS:
            row = compare(binary, Path(traces) / f"{fleet}.csv.gz", setting, methods)
            print(f"| {fleet.title()} | {setting.name} | {row} |", flush=True)


if __name__ == "__main__":
    main()
