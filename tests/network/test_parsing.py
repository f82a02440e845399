"""Koordinator's annotation, and `network` in the config."""

import pytest

from cachelet.errors import InputError
from cachelet.policy.config import parse_text
from cachelet.policy.network import Limits, format_rate, parse_annotation, parse_rate


@pytest.mark.parametrize(
    ("typed", "bits"),
    [
        ("100M", 100_000_000),
        ("1.5G", 1_500_000_000),
        (".5M", 500_000),
        ("+10k", 10_000),
        ("1Mi", 1 << 20),
        ("16Ki", 16 << 10),
        ("25e6", 25_000_000),
        ("1E6", 1_000_000),
        ("64000", 64_000),
        ("1P", 10**15),
        ("0", 0),
        ("0M", 0),
    ],
)
def test_a_rate_is_a_kubernetes_quantity_of_bits(typed, bits):
    assert parse_rate(typed) * 8 == bits


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        *((typed, "such as 500k") for typed in ("fast", "-1M", "10MB", "10Mbps", "10 M", "1,5M", "10K", "nan")),
        ("\uff11M", "such as 500k"),
        ("9" * 5000, "such as 500k"),
        ("1e999999999", "such as 500k"),
        ("100", "from 10k to 1P"),
        ("1E", "from 10k to 1P"),
        ("100m", "so write 100M"),
    ],
    ids=lambda value: value[:20],
)
def test_any_other_rate_is_refused(typed, problem):
    with pytest.raises(InputError, match=problem):
        parse_rate(typed)


@pytest.mark.parametrize(
    ("bits", "shown"),
    [(10_000, "10kbit/s"), (1 << 20, "1.049Mbit/s"), (10**9, "1Gbit/s"), (10**15, "1Pbit/s"), (0, "0bit/s")],
)
def test_a_rate_is_shown_in_decimal_bits(bits, shown):
    assert format_rate(bits // 8) == shown


@pytest.mark.parametrize(
    ("text", "megabytes"),
    [
        ('{"ingressLimit": "80M", "egressLimit": "8M"}', (10, 1)),
        ('\ufeff{\r\n"IngressLimit": " 80M ",\r\n"egresslimit": 8000000,\r\n}', (10, 1)),
        ("ingressLimit: 80M", (10, 0)),
        ('{"ingressLimit": 0, "egressLimit": "8M"}', (0, 1)),
        ('{"ingressLimit": null, "egressLimit": ""}', (0, 0)),
        ("{}", (0, 0)),
    ],
)
def test_the_annotation_as_people_write_it(text, megabytes):
    assert parse_annotation(text) == (Limits(*(rate * 10**6 for rate in megabytes)), ())


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("100M", "expected a JSON object"),
        ('["100M"]', "expected a JSON object"),
        ('{"ingressLimit": ', "not valid YAML or JSON"),
        ('{"egressLimit": ["1M"]}', "egressLimit: expected bits a second"),
        ('{"egressLimit": true}', "egressLimit: expected bits a second"),
        ('{"egressLimit": "1M", "EgressLimit": "2M"}', "given twice"),
        ('{"egresLimit": "1M"}', "unknown key.*egressLimit"),
        (" " * 33_000 + "{}", "limit of 32 KiB"),
    ],
    ids=lambda value: value[:30],
)
def test_an_invalid_annotation_is_named_with_the_cause(text, problem):
    with pytest.raises(InputError, match=f"^koordinator.sh/networkQOS.*{problem}"):
        parse_annotation(text)


def test_an_unknown_key_beside_a_limit_is_noted():
    limits, [note] = parse_annotation('{"ingressLimit": "8M", "egresLimit": "1M"}')
    assert (limits, note.reason) == (Limits(10**6, 0), "UnknownField")
    assert "egresLimit: unknown key, ignored" in note.message


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ("classes: {a: {network: {ingress: 5MB}}}", "classes.a.network.ingress: expected bits a second"),
        ("classes: {a: {network: {in: 5M}}}", "classes.a.network.in: unknown key"),
        ("classes: {a: {network: 5M}}", "classes.a.network: expected a map with the keys ingress, egress"),
        ("namespaces: [{match: [a], ceiling: {network: {egress: 5}}}]", "ceiling.network.egress: '5' must be from"),
        ("default: {network: {egress: 5M}}", "default.network: unknown key"),
        ("hooks: {network: maybe}", "hooks.network: expected true or false"),
    ],
)
def test_an_invalid_config_is_named_with_the_cause(config, problem):
    with pytest.raises(InputError, match=problem):
        parse_text(config)
