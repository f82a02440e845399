"""The CPU that a hostile annotation takes, beside a plain one of its size."""

import json
import time
from collections.abc import Iterator

from bench.report import Row, ms
from cachelet.pod import Pod
from cachelet.policy.config import Config
from cachelet.policy.node import Policy
from cachelet.resctrl.hardware import discover
from cachelet.sim.spec import simulate

KEY = "node.koordinator.sh/resctrl"
_RANGE, _PERCENT = "range: [1,9]", "percent: 1"


def _both(llc: str, mb: str) -> str:
    return f"{{llc: {{schemataPerCache: [{llc}]}},mb: {{schemataPerCache: [{mb}]}}}}"


def _numbered(count: int, amount: str) -> str:
    return ",".join(f"{{cacheID: {number},{amount}}}" for number in range(count))


def plain(size: int) -> str:
    """Koordinator's JSON with as many domains as fit in `size` bytes and in the limits, filled up with spaces."""
    for count in range(128, 0, -1):
        llc = [{"cacheID": number, "range": [20, 80]} for number in range((count + 1) // 2)]
        mb = [{"cacheID": number, "percent": 40} for number in range(count // 2)]
        text = json.dumps({"llc": {"schemataPerCache": llc}, "mb": {"schemataPerCache": mb}}, separators=(",", ":"))
        if len(text) <= size:
            break
    return text.ljust(size)


HOSTILE = {
    "dense YAML": _both(_numbered(64, _RANGE), _numbered(64, _PERCENT)),
    "short dense YAML": _both(_numbered(4, _RANGE), _numbered(4, _PERCENT)),
    "no ids": _both(",".join([f"{{{_RANGE}}}"] * 64), ",".join([f"{{{_PERCENT}}}"] * 64)),
    "only ids": _both(*[",".join(["cacheID: 1"] * 64)] * 2),
    "nulls": _both(*[",".join("~" * 64)] * 2).ljust(340),
    "aliases": _both(f"&a {{{_RANGE}}}" + ",*a" * 63, "").ljust(920),
    "unknown keys": _both(*[",".join(["a: "] * 64)] * 2).ljust(1090),
    "near misses": "{llc: {" + ",".join(f"schemataPerCach{n}: " for n in range(5)) + "}}",
    "ignored scalars": "{x: [" + ",".join(["1 "] * 1000) + "]}",
    "ignored lists": "{x: [" + ",".join(["[" * 60 + "]" * 60 + " " * 60] * 16) + "]}",
    "a trailing comma": plain(4000).rstrip()[:-1] + ",}",
}
REFUSED = f"{{llc: {{schemataPerCache: &a [{','.join('~' * 16_000)}]}}, mb: {{schemataPerCache: *a}}}}"


def measure(scale: float) -> Iterator[Row]:
    hardware = discover(simulate("spr"))

    def cpu(text: str, accepted: bool) -> float:
        policy, pod = Policy(Config(), hardware), Pod("uid", "default", "pod", annotations={KEY: text})
        began = time.process_time()
        rejection = policy.resolve(pod).rejection
        took = time.process_time() - began
        assert accepted == (rejection is None), (text, rejection)
        return took

    def compare(text: str, accepted: bool = True) -> tuple[float, float]:
        baseline = plain(len(text))
        pairs = [(cpu(text, accepted), cpu(baseline, accepted=True)) for _ in range(max(5, int(100 * scale)))]
        return min(ours for ours, _ in pairs), min(theirs for _, theirs in pairs)

    results = {name: compare(text) for name, text in HOSTILE.items()}
    for name, (ours, theirs) in results.items():
        figure = f"Resolving an annotation of {len(HOSTILE[name]):,} bytes: {name}"
        yield Row(figure, f"{ms(ours)}: {ours / theirs:.2f}x", f"plain: {ms(theirs)}", "2x", ours <= 2 * theirs)
    ours, theirs = compare(REFUSED, accepted=False)
    yield Row("Rejecting 16,000 entries and an alias of them", ms(ours), f"plain: {ms(theirs)}")
