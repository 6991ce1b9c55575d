"""Prints the seconds that a tuning step of a Fleet method in PyTorch takes, views included: fleet_peer.py DEVICE VMS

It has fewer views and weights than ours. A step has as many series: 64 VMs with two loads.
Shapes are by sample, load, position and view.
"""

import sys
import time

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, relu

DEVICE, VMS = sys.argv[1:]
torch.set_default_device(DEVICE)

STEPS, HORIZON, DAY, CONTEXT, TINY = 100, 12, 288, 2040, 2e-4
PAST_VIEWS, AHEAD_VIEWS, FACTS = 11, 30, 17
AHEAD, LEVELS = torch.arange(1, HORIZON + 1), torch.tensor([0.1, 0.5, 0.9])


def calendar_views(x: Tensor) -> tuple[Tensor, Tensor]:
    """Twelve values each: summaries of the past, and what the coming steps held on earlier days and hours."""
    days = torch.stack([x[..., CONTEXT - k * DAY - 12 : CONTEXT - k * DAY + 12] for k in range(1, 8)], -1)
    ranked, mean = days.sort(-1).values, days.mean(-1)
    day = x[..., -DAY:]
    hours, two_hours = day.unflatten(-1, (24, 12)), day.unflatten(-1, (12, 24))
    past = [
        x[..., -12:],
        x[..., -24:-12],
        x[..., -96:-12].unflatten(-1, (7, 12)).median(-2).values,
        two_hours.mean(-1),
        two_hours.amax(-1),
        hours[..., -12:, :].mean(-1),
        days[..., :12, 0],
        ranked[..., :12, 3],
        mean[..., :12],
        days[..., :12, 6],
        day.sort(-1).values[..., (torch.arange(12) * 287 / 11).long()],
    ]
    by_phase = hours.sort(-2).values
    ahead = [
        *(days[..., 12:, k] for k in (0, 1, 6)),
        *(ranked[..., 12:, k] for k in (1, 3, 5)),
        mean[..., 12:],
        hours[..., -7:, :].median(-2).values,
        *(by_phase[..., k, :] for k in (2, 12, 21)),
        *(hours[..., -k, :] for k in (1, 2, 4, 6, 12)),
    ]
    return torch.stack(past, -1), torch.stack(ahead, -1)


def distance_by_lag(z: Tensor, weights: Tensor) -> Tensor:
    """The weighted squared distance from the newest samples to those 1, 2, ... steps earlier."""

    def slide(series: Tensor, kernel: Tensor) -> Tensor:
        product = torch.fft.rfft(series, 2048) * torch.fft.rfft(kernel, 2048).conj()
        return torch.fft.irfft(product, 2048)[..., : z.shape[-1] - len(weights) + 1]

    newest = z[..., -len(weights) :]
    total = slide(z * z, weights) - 2 * slide(z, newest * weights) + (newest**2 * weights).sum(-1, keepdim=True)
    return (total.flip(-1)[..., 1:] / weights.sum()).clamp(min=0)


def continuation(z: Tensor, lags: Tensor, cycles_back: int = 0) -> Tensor:
    """What comes next if the series repeats with each lag."""
    lags = lags[..., None]
    index = CONTEXT - 1 + AHEAD - lags * ((AHEAD + lags - 1) // lags + cycles_back)
    return z.gather(-1, index.clamp(min=0).flatten(-2)).unflatten(-1, (-1, HORIZON))


def analog_views(z: Tensor) -> tuple[Tensor, list[Tensor]]:
    """What followed the moments most like this one, and what the best-fitting periods predict."""
    views, facts = [], []
    for length, decay, count, too_near in ((8, 0.6, 16, 11), (36, 0.94, 8, 0)):
        distance = distance_by_lag(z, decay ** torch.arange(length - 1, -1, -1.0))
        distance[..., :too_near] = 1e9
        nearest, index = distance.topk(count, largest=False)
        next_ = continuation(z, index + 1)
        ranked = next_.sort(-2).values
        views += [
            next_[..., 0, :],
            *(ranked[..., k, :] for k in (count // 8, count // 2, -1 - count // 8)),
            next_.mean(-2),
        ]
        facts.append(torch.log(nearest.mean(-1, keepdim=True) + 0.01) / 2)
    for length, longest in ((48, 48), (DAY, 600)):
        distance = distance_by_lag(z.diff(), torch.ones(length))[..., :longest]
        distance[..., 0] = 1e9
        best, index = distance.topk(1, largest=False)
        cycles = torch.cat([continuation(z, index + 1, back) for back in range(3)], -2)
        views += [cycles[..., 0, :], cycles.median(-2).values]
        facts.append(torch.log((best + 0.01) / (distance.median(-1, keepdim=True).values + 0.01)))
    return torch.stack(views, -1), facts


def inputs(fleet: Tensor, vms: Tensor, origins: Tensor) -> tuple[tuple[Tensor, ...], Tensor, Tensor]:
    x = fleet.unfold(2, CONTEXT, 1)[vms, :, origins - CONTEXT + 1]
    centre = x[..., -12:].median(-1, keepdim=True).values
    scale: Tensor = sum(x[..., -span:].diff().abs().mean(-1, keepdim=True) for span in (DAY, 24)) / 2 + TINY
    past, ahead = (torch.asinh((v - centre[..., None]) / scale[..., None]) for v in calendar_views(x))
    analogs, fits = analog_views(torch.asinh((x - centre) / scale))
    lag_errors = [
        torch.log(((x[..., -DAY:] - x[..., -DAY - lag : -lag]).abs().mean(-1, keepdim=True) + TINY) / scale)
        for lag in (1, 2, 3, 6, 12, 24, 48, 72, 144, DAY)
    ]
    room = [torch.log(scale) / 4 + 1, torch.asinh(centre / scale) / 3, torch.asinh((1 - centre) / scale) / 5]
    return (past, torch.cat([ahead, analogs], -1), torch.cat(room + lag_errors + fits, -1)), centre, scale


class Network(nn.Module):  # type: ignore[misc]
    def __init__(self, channels: int = 48, dense: int = 160, head: int = 64) -> None:
        super().__init__()
        self.inp, self.g = nn.Linear(PAST_VIEWS + AHEAD_VIEWS + 2, channels), nn.Linear(FACTS, channels)
        self.convs = nn.ModuleList(nn.Linear(2 * channels, channels) for _ in range(4))
        self.fc, self.fcb = nn.Linear(channels * 12 + FACTS, dense), nn.Linear(dense, dense)
        self.fc2, self.f, self.h2 = (
            nn.Linear(dense, head),
            nn.Linear(AHEAD_VIEWS + channels, head),
            nn.Linear(head, head),
        )
        self.step = nn.Parameter(torch.randn(HORIZON, head) * 0.1)
        self.out, self.gate, self.hg = (
            nn.Linear(head, 4),
            nn.Linear(dense, AHEAD_VIEWS * 3),
            nn.Linear(head, AHEAD_VIEWS),
        )

    def forward(self, past: Tensor, ahead: Tensor, facts: Tensor) -> tuple[Tensor, Tensor]:
        other_load = torch.stack([past[..., 0], ahead[..., 4]], -1).flip(1)
        x = relu(self.inp(torch.cat([past, ahead, other_load], -1)) + self.g(facts)[..., None, :])
        for dilation, conv in zip((1, 2, 4, 1), self.convs, strict=True):
            x = x + relu(conv(torch.cat([x, pad(x, (0, 0, dilation, 0))[..., :12, :]], -1)))
        summary = relu(self.fc(torch.cat([x.flatten(-2), facts], -1)))
        summary = summary + relu(self.fcb(summary))
        step = relu(self.fc2(summary)[..., None, :] + self.step + self.f(torch.cat([ahead, x], -1)))
        step = step + relu(self.h2(step))
        out = self.out(step)
        weighted = ahead @ self.gate(summary).unflatten(-1, (AHEAD_VIEWS, 3)) * 0.05
        chosen = (ahead * self.hg(step).softmax(-1)).sum(-1, keepdim=True)
        return out[..., 0], out[..., 1:] + weighted + chosen


def decode(skew: Tensor, quantiles: Tensor, centre: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    levels = (torch.sinh(quantiles.sort(-1).values.clamp(-10, 10)) * scale[..., None] + centre[..., None]).clamp(0, 1)
    return levels[..., 1].detach() + skew * 0.3 * (levels[..., 2] - levels[..., 0] + scale).detach(), levels


def pinball(miss: Tensor) -> Tensor:
    return torch.maximum(LEVELS * miss, (LEVELS - 1) * miss).mean()


def train(network: Network, fleet: Tensor, steps: int, rate: float, batch: int) -> None:
    moves = fleet[..., 6:] - fleet[..., :-6]  # dividing by these makes every series count alike
    usual, usual_rms = moves.abs().mean(-1) + TINY, moves.pow(2).mean(-1).sqrt() + TINY
    adam = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(adam, rate, total_steps=steps, pct_start=0.05)
    for _ in range(steps):
        vms, origins = (
            torch.randint(len(fleet), (batch,)),
            torch.randint(CONTEXT - 1, fleet.shape[-1] - HORIZON, (batch,)),
        )
        views, centre, scale = inputs(fleet, vms, origins)
        truth = fleet.unfold(2, HORIZON, 1)[vms, :, origins + 1]
        skew, quantiles = network(*views)
        mean, levels = decode(skew, quantiles, centre, scale)
        loss = (
            0.5 * pinball(torch.asinh((truth - centre) / scale)[..., None] - quantiles)
            + pinball((truth[..., None] - levels) / usual[vms, :, None, None])
            + 0.2 * (((truth - mean) / usual_rms[vms, :, None]) ** 2).clamp(max=400).mean()
        )
        adam.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        adam.step()
        schedule.step()


def seconds(network: Network, fleet: Tensor) -> float:
    started = time.perf_counter()
    train(network, fleet, STEPS, 4e-4, batch=64)
    # Reading a weight waits for the device.
    network.step.sum().item()
    return time.perf_counter() - started


print(min(seconds(Network(), torch.rand(int(VMS), 2, 4032)) for _ in range(2)) / STEPS)
