"""How well the guard's controller does on the model of contention. Every figure is simulated.

The controller was tuned on seeds below 20, so these figures come from others.
"""

from collections.abc import Iterator, Sequence
from statistics import fmean, median

from bench import guard_rules as rules
from bench import guard_traces as traces
from bench.guard_traces import CAPACITY, HIGH, LOW, MACHINES, STEP_AT, Run, simulate
from bench.report import Row
from cachelet.sim.contention import Memory

SEEDS = range(1000, 1020)
_SETTLED_AT, _STEADY_MINUTES = 120, 10


def _above(runs: Sequence[Run]) -> float:
    return fmean(run.above for run in runs)


def _batch(runs: Sequence[Run]) -> float:
    return fmean(fmean(run.batch) for run in runs) * CAPACITY / 1e9


def _summary(runs: Sequence[Run]) -> str:
    latency = fmean(map(Memory(capacity=1).latency, (load for run in runs for load in run.load)))
    return f"{_above(runs):.1%}, {_batch(runs):.1f} GB/s, latency {latency:.2f}x"


def _steps(machine: str, seeds: range) -> Iterator[Row]:
    settings, periods = MACHINES[machine], _SETTLED_AT + 60 * _STEADY_MINUTES
    runs = [simulate(settings, traces.step(seed, periods), rules.guard(settings)) for seed in seeds]
    times = [next((n for n, load in enumerate(run.load[STEP_AT:]) if load <= HIGH), periods) for run in runs]
    figure = f"Simulated {machine}: periods from a step to below high"
    yield Row(figure, f"median {median(times):g}, worst {max(times)}", "", "3", max(times) <= 3)
    rates = [run.changes(_SETTLED_AT) / _STEADY_MINUTES for run in runs]
    figure = f"Simulated {machine}: changes a minute under steady load"
    yield Row(figure, f"mean {fmean(rates):.2f}, worst {max(rates):g}", "", "1", max(rates) <= 1)


def _daily(machine: str, seeds: range) -> Row:
    settings, days = MACHINES[machine], [traces.daily(seed) for seed in seeds]
    ours = [simulate(settings, day, rules.guard(settings)) for day in days]
    fixed = [rules.loosest_fixed(settings, day, run.above) for day, run in zip(days, ours, strict=True)]
    ratio, figure = _batch(ours) / _batch(fixed), f"Simulated {machine}: batch traffic over a daily swing"
    return Row(figure, f"{_batch(ours):.1f} GB/s: {ratio:.2f}x", f"fixed: {_batch(fixed):.1f}", "1.5x", ratio >= 1.5)


def _against_baselines(name: str, cases: Sequence[traces.Trace]) -> Row:
    settings = MACHINES["AMD"]
    ours = [simulate(settings, case, rules.guard(settings)) for case in cases]
    katalyst = [simulate(settings, case, rules.katalyst(settings)) for case in cases]
    baselines = {
        "no limit": [simulate(settings, case, lambda _: {}) for case in cases],
        "fixed": [rules.loosest_fixed(settings, case, run.above) for case, run in zip(cases, ours, strict=True)],
        "Katalyst's rule": katalyst,
        "aimed midway": [simulate(settings, case, rules.katalyst(settings, (HIGH + LOW) / 2)) for case in cases],
    }
    return Row(
        f"Simulated AMD, {name}: time above high, batch traffic",
        _summary(ours),
        "; ".join(f"{label}: {_summary(runs)}" for label, runs in baselines.items()),
        "half Katalyst's time, no less traffic",
        _above(ours) <= _above(katalyst) / 2 and _batch(ours) >= _batch(katalyst),
    )


def measure(scale: float) -> Iterator[Row]:
    seeds = SEEDS[: max(1, round(len(SEEDS) * scale))]
    for machine in MACHINES:
        yield from _steps(machine, seeds)
        yield _daily(machine, seeds)
    for trace in (traces.step, traces.bursts, traces.daily, traces.several_hogs):
        yield _against_baselines(trace.__name__.replace("_", " "), [trace(seed) for seed in seeds])
