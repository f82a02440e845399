"""python -m bench.guard_plot > docs/guard-simulated.svg: one trace under each rule."""

from bench import guard_rules as rules
from bench import guard_traces as traces
from bench.guard_control import SEEDS

_LEFT, _TOP, _HEIGHT, _PITCH = 50, 70, 100, 135


def _area(shares: list[float], bottom: int, colour: str) -> str:
    points = " ".join(f"{_LEFT + period},{bottom - share * _HEIGHT:.0f}" for period, share in enumerate(shares))
    return f'<polygon fill="{colour}" points="{_LEFT},{bottom} {points} {_LEFT + len(shares) - 1},{bottom}"/>'


def _text(x: float, y: float, text: str, colour: str = "#222") -> str:
    return f'<text x="{x}" y="{y}" fill="{colour}">{text}</text>'


def main() -> None:
    settings, trace = traces.MACHINES["AMD"], traces.several_hogs(SEEDS[0])
    ours = traces.simulate(settings, trace, rules.guard(settings))
    runs = {
        "No limit": traces.simulate(settings, trace, lambda _: {}),
        "The loosest fixed limit that protects as well": rules.loosest_fixed(settings, trace, ours.above),
        "Our model of Katalyst's rule": traces.simulate(settings, trace, rules.katalyst(settings)),
        "The guard": ours,
    }
    print('<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 680 610" font-family="sans-serif" font-size="13">')
    print('<rect width="680" height="610" fill="white"/>')
    print(_text(_LEFT, 20, "Simulated: the traffic of one AMD socket with four hogs, as a share of its capacity"))
    print(_text(_LEFT, 38, "■ throttled classes", "#0072b2"), _text(190, 38, "■ other pods", "#888"))
    for index, (name, run) in enumerate(runs.items()):
        bottom = _TOP + _HEIGHT + index * _PITCH
        high, batch = bottom - traces.HIGH * _HEIGHT, sum(run.batch) / len(run.batch)
        print(_text(_LEFT, bottom - _HEIGHT - 6, f"{name}: above high {run.above:.1%} of the time, batch {batch:.1%}"))
        print(_area(run.load, bottom, "#bbb"), _area(run.batch, bottom, "#0072b2"), sep="\n")
        print(f'<path d="M{_LEFT},{high}h600" stroke="#d55e00" stroke-dasharray="4"/>')
        print(_text(15, high + 4, f"{traces.HIGH:.0%}", "#d55e00"), _text(22, bottom, "0%"))
    for second in range(0, 601, 100):
        print(_text(_LEFT + second - 10, 595, f"{second} s"))
    print("</svg>")


if __name__ == "__main__":
    main()
