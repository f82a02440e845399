"""`explain` and `plan` speak of rounding only where a value was rounded."""

import json

import pytest

NO_CONFIG, CAPACITY = "", "bandwidthCapacity: 100GB/s"

# Each row has the machine, the config, the annotation, and the value that the kernel gets.
EXACT = [
    ("skx", NO_CONFIG, "cache", "3ways", "7"),
    ("skx", NO_CONFIG, "cache", "0xf0", "f0"),
    ("skx", NO_CONFIG, "cache", "100%", "7ff"),
    ("amd", NO_CONFIG, "cache", "25%", "f"),
    ("amd", NO_CONFIG, "cache", "25-50%", "f0"),
    ("amd", NO_CONFIG, "cache", "4Mi", "f"),
    ("skx", NO_CONFIG, "bandwidth", "30%", "30"),
    ("skx", NO_CONFIG, "bandwidth", "100%", "100"),
    ("skx", CAPACITY, "bandwidth", "30GB/s", "30"),
    ("mpam", NO_CONFIG, "bandwidth", "33%", "33"),
    ("amd", NO_CONFIG, "bandwidth", "4GB/s", "32"),
    ("amd", CAPACITY, "bandwidth", "10%", "80"),
    ("skx:mba_MBps", NO_CONFIG, "bandwidth", "1000MiB/s", "1000"),
]
# These have the words of the explanation too.
ROUNDED = [
    ("skx", NO_CONFIG, "cache", "25%", "7", "25% of 11 ways is 2.75, rounded up to 3"),
    ("amd", NO_CONFIG, "cache", "25.001%", "1f", "rounded up to 5"),
    ("hsw", NO_CONFIG, "cache", "1way", "3", "at least 2 ways"),
    ("skx", NO_CONFIG, "bandwidth", "25%", "30", "rounded up to this node's steps of 10%"),
    ("skx", CAPACITY, "bandwidth", "25GB/s", "30", "converted by bandwidthCapacity, then rounded up"),
    ("amd", NO_CONFIG, "bandwidth", "4.1GB/s", "32", "rounded down"),
    ("amd", NO_CONFIG, "bandwidth", "10MB/s", "1", "rounded up"),
    ("skx:mba_MBps", NO_CONFIG, "bandwidth", "1GB/s", "953", "rounded down"),
]


def cases(rows):
    return [pytest.param((machine, config), machine, config, *rest) for machine, config, *rest in rows]


@pytest.fixture
def views(cachelet, daemon, tmp_path):
    """Starts and plans one pod. Returns the text of `explain`, and the pod's value in the JSON of both commands."""

    def run(machine, config, key, amount):
        annotations = {f"cachelet.io/{key}": amount}
        assert cachelet("debug", "start", "web", "-a", f"cachelet.io/{key}={amount}").code == 0
        manifest = {"kind": "Pod", "metadata": {"name": "web", "annotations": annotations}}
        (tmp_path / "pod.json").write_text(json.dumps(manifest))
        (tmp_path / "config.yaml").write_text(config)
        plan = "plan", "--profile", machine, "--config", tmp_path / "config.yaml", "-f", tmp_path / "pod.json"
        (value,) = cachelet("explain", "web", "-o", "json").json["values"]
        return cachelet("explain", "web").unwrapped, value, cachelet(*plan, "-o", "json").json["pods"]["default/web"]

    return run


@pytest.mark.parametrize(("daemon", "machine", "config", "key", "amount", "granted"), cases(EXACT), indirect=["daemon"])
def test_a_value_that_needed_no_rounding_gets_no_word_of_it(views, machine, config, key, amount, granted):
    text, value, planned = views(machine, config, key, amount)
    assert (value["granted"], value["rounding"]) == (granted, "")
    assert "round" not in text
    assert planned["values"] == [value]


@pytest.mark.parametrize(
    ("daemon", "machine", "config", "key", "amount", "granted", "words"), cases(ROUNDED), indirect=["daemon"]
)
def test_a_rounded_value_is_explained(views, machine, config, key, amount, granted, words):
    text, value, planned = views(machine, config, key, amount)
    assert value["granted"] == granted
    assert words in value["rounding"]
    assert f"rounding {value['rounding']}" in text
    assert planned["values"] == [value]
