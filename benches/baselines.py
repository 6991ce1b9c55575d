"""Checks our baselines against scikit-learn, statsforecast and PyTorch: baselines.py BINARY TRACES

Each pair forecasts one step ahead on the paper's WS-1 and WS-2, with the same settings: ours are
those of `--no-search`, fitted on the first four fifths of the training span. It fails if one of
ours is over 3% worse.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sklearn.linear_model import LinearRegression
from sklearn.svm import SVR
from statsforecast.models import ARIMA, HoltWinters

Array = NDArray[np.float64]
BINARY, TRACES = sys.argv[1:]
ROWS, TRAIN, FITTED, WINDOW = 2591, 1728, 1382, 8


def windows(values: Array) -> tuple[Array, Array, Array]:
    """The inputs and labels to fit, and the inputs to forecast from."""
    every = sliding_window_view(values[:-1], WINDOW)
    return every[: FITTED - WINDOW], values[WINDOW:FITTED], every[TRAIN - WINDOW :]


def linear(values: Array) -> Array:
    inputs, labels, later = windows(values)
    return np.asarray(LinearRegression().fit(inputs, labels).predict(later))


def svr(values: Array) -> Array:
    inputs, labels, later = windows(values)
    margin = min(0.1, 0.3 * np.abs(np.diff(values[:FITTED])).mean())
    return np.asarray(SVR(C=1, gamma=1 / WINDOW, epsilon=margin).fit(inputs, labels).predict(later))


def arima(values: Array) -> Array:
    model = ARIMA(order=(2, 0, 1)).fit(values[:FITTED])
    return np.asarray(model.forward(values, h=1, fitted=True)["fitted"][TRAIN:])


def holt_winters(values: Array) -> Array:
    """It picks its own smoothing, so ours keeps its search. Its season can't be a day of 288 steps."""
    model = HoltWinters(season_length=12).fit(values[:TRAIN])
    return np.asarray(model.forward(values, h=1, fitted=True)["fitted"][TRAIN:])


def bilstm(values: Array) -> Array:
    inputs, labels, later = (torch.tensor(part.copy(), dtype=torch.float32) for part in windows(values))
    torch.manual_seed(0)
    lstm, dense = torch.nn.LSTM(1, 64, batch_first=True, bidirectional=True), torch.nn.Linear(128, 1)
    adam = torch.optim.Adam([*lstm.parameters(), *dense.parameters()])

    def forward(batch: torch.Tensor) -> torch.Tensor:
        return dense(torch.cat(list(lstm(batch[..., None])[1][0]), 1))[:, 0]

    for done in (np.arange(500) + 0.5) / 500:
        adam.param_groups[0]["lr"] = 0.01 * min(done / 0.05, (1 - done) / 0.95)
        picked = torch.randint(len(labels), (64,))
        adam.zero_grad()
        (forward(inputs[picked]) - labels[picked]).square().mean().sqrt().backward()
        adam.step()
    return np.asarray(forward(later).detach(), dtype=np.float64)


def ours(method: str, values: Array) -> Array:
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame({"time": 1_376_352_000 + 300 * np.arange(ROWS), "cpu": values}).to_csv(f"{folder}/in.csv")
        flags = f"--train {300 * TRAIN}s --horizon 5m --stride 1 --method {method} --forecasts {folder}/out.csv"
        flags += "" if method == "holt-winters" else " --no-search"
        subprocess.run([BINARY, "backtest", f"{folder}/in.csv", *flags.split()], check=True, capture_output=True)
        return np.asarray(pd.read_csv(f"{folder}/out.csv")["mean"])


def compare(peer: Callable[[Array], Array], number: int) -> float:
    raw = pd.read_csv(f"{TRACES}/raw/bitbrains-{number}.csv", sep=";").rename(columns=str.strip)
    values = np.asarray(raw["CPU usage [%]"][:ROWS] / 100).clip(0, 1)
    mean, deviation = values[:TRAIN].mean(), values[:TRAIN].std()
    method = peer.__name__.replace("_", "-")
    both = ours(method, values), (mean + deviation * peer((values - mean) / deviation)).clip(0, 1)
    own, theirs = (np.sqrt(np.mean((means - values[TRAIN:]) ** 2)) for means in both)
    print(f"| {method} | {number} | {own:.4f} | {theirs:.4f} | {np.abs(both[0] - both[1]).mean():.5f} |", flush=True)
    return float(own / theirs)


print("| Method | VM | Our RMSE | The library's | Mean difference of the forecasts |\n|-|-|-|-|-|")
ratios = [compare(peer, number) for peer in (linear, svr, arima, holt_winters, bilstm) for number in (223, 997)]
sys.exit(int(max(ratios) > 1.03))
