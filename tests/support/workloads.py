"""Hypothesis strategies for machines, configs and pods."""

import json

from hypothesis import strategies as st

from cachelet.sim.profiles import builtin_profiles
from tests.support.node import pod

WITH_OPTIONS = ["skx:cdp", "skx:mba_MBps", "spr:cdp", "spr:cdp,cdpl2", "amd:cdp"]
ALL_MACHINES = [*builtin_profiles(), *WITH_OPTIONS]
MACHINES = st.sampled_from(["spr:cdp,cdpl2", "skx"]) | st.sampled_from(ALL_MACHINES)  # The first has only 3 slots.

UIDS = st.sampled_from("abcdefghij")
SIZES = st.sampled_from(["1way", "2ways", "3ways", "25%", "50%", "4Mi", "100%"])
CACHES = SIZES | st.sampled_from(["0-30%", "20-80%", "30-100%", "95-100%", "0x3c", "0x505", "0xffff00", "1Gi"])
BANDWIDTHS = st.sampled_from(["5%", "25%", "30%", "50%", "100%", "500MB/s", "4GB/s"])
ALLOCATIONS = st.fixed_dictionaries(
    {},
    optional={
        "cache": CACHES | st.fixed_dictionaries({"all": CACHES, "1": CACHES}),
        "bandwidth": BANDWIDTHS,
        "code": CACHES,
        "l2": st.just("50%"),
    },
)


@st.composite
def _configs(draw):
    classes = draw(st.dictionaries(st.sampled_from(["gold", "batch"]), ALLOCATIONS))
    rule = st.fixed_dictionaries({"match": st.just(["ci-*"]), "ceiling": ALLOCATIONS, "exclusive": st.booleans()})
    rest = {
        "default": ALLOCATIONS,
        "bandwidthCapacity": st.just("30GB/s"),
        "namespaces": st.lists(rule, min_size=1, max_size=1),
        "sizes": st.just("WithinClass"),
        "monitoring": st.sampled_from(["all", "managed", "none"]),
        "qos": st.just({"BE": "batch"} if "batch" in classes else {}),
    }
    exclusive = draw(st.sampled_from([{"max": "50%"}, {"max": "100%"}, {"max": "3ways"}, None]))
    return json.dumps({"classes": classes, "exclusive": exclusive, **draw(st.fixed_dictionaries({}, optional=rest))})


CONFIGS = _configs()

_KOORDINATOR = st.sampled_from(
    [
        '{"llc": {"schemata": {"range": [0, 30]}}}',
        '{"llc": {"schemata": {"range": [20, 80]}}, "mb": {"schemata": {"percent": 20}}}',
        '{"mb": {"schemataPerCache": [{"cacheID": 1, "percent": 40}]}}',
        '{"llc": ',
    ]
)
_CLASSES = st.sampled_from(["gold", "batch"])


@st.composite
def pods(draw, exclusive=False, uids=UIDS):
    uid = draw(uids)
    if exclusive:
        asks = st.fixed_dictionaries({"cache": SIZES, "exclusive": st.just("true")}, optional={"bandwidth": BANDWIDTHS})
    else:
        some = {"cache": CACHES, "bandwidth": BANDWIDTHS}
        asks = st.one_of(
            st.fixed_dictionaries({}, optional=some),
            st.fixed_dictionaries({"cache": CACHES}),
            st.fixed_dictionaries({"class_": _CLASSES}, optional=some),
            st.fixed_dictionaries({"koordinator": _KOORDINATOR}, optional={"class_": _CLASSES}),
        )
    return pod(
        uid,
        namespace="ci-1" if uid in "ace" else "default",
        priority=draw(st.integers(0, 1)),
        qos="BestEffort" if uid in "ab" else "Burstable",
        **draw(asks),
    )
