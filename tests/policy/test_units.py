"""Amounts as people type them."""

import pytest

from cachelet.errors import InputError
from cachelet.policy.units import Bytes, Mask, Percent, Range, Rate, Ways, parse_bandwidth, parse_cache

MIB = 2**20


@pytest.mark.parametrize(
    ("spellings", "amount"),
    [
        ("8Mi|8MiB|8 MiB|8 mib|8192Ki| 8Mi |8\u00a0MiB|8.0Mi|8388608B", Bytes(8 * MIB)),
        ("8M|8MB|8 mb|8000k", Bytes(8_000_000)),
        ("1.5Mi", Bytes(3 * MIB // 2)),
        ("30%|30 %|30.0%|030%|30\u202f%|\uff13\uff10\uff05|\u200b30%|30%\r\n", Percent(30)),
        ("3ways|3 ways|3 Ways|3way", Ways(3)),
        ("20-80%|20%-80%|20 - 80 %|20\u201380%", Range(20, 80)),
        ("0xff|0xFF|0XFF|0x00ff", Mask(255)),
    ],
)
def test_cache(spellings, amount):
    assert {parse_cache(text) for text in spellings.split("|")} == {amount}


@pytest.mark.parametrize(
    ("spellings", "amount"),
    [
        ("30%|30 %", Percent(30)),
        ("4GB/s|4 GB/s|4 GB / s|4gb/s|4GBps|4GB/sec|4000MB/s", Rate(4_000_000_000)),
        ("4GiB/s|4096 MiB/s", Rate(4096 * MIB)),
        ("0.5GB/s|.5GB/s|500MB/s", Rate(500_000_000)),
    ],
)
def test_bandwidth(spellings, amount):
    assert {parse_bandwidth(text) for text in spellings.split("|")} == {amount}


@pytest.mark.parametrize(
    ("parse", "spellings", "says"),
    [
        (parse_cache, "30", "'30' is ambiguous without a unit; write 30%, 30Mi or 30ways"),
        (parse_cache, "0.3|1", "is ambiguous"),
        (parse_cache, "255", 'or the mask "0xff" in quotes'),
        (parse_cache, "0%|101%", "must be above 0 and at most 100"),
        (parse_cache, "80-20%|30-30%|0-101%", "must have 0 <= start < end <= 100"),
        (parse_cache, "0Mi|0ways|0x0", "is nothing at all"),
        (parse_cache, "|ff|-5%|8m|1,5Mi|20-80|1.5ways|4GB/s|30%%|1e3Mi|3\u00b2%|" + "9" * 5000 + "%", "a size (25%"),
        (parse_bandwidth, "30", "'30' is ambiguous without a unit; write 30%, 30GB/s or 30MB/s"),
        (parse_bandwidth, "4Gb/s|4Gbps|500mbps", "reads as bits"),
        (parse_bandwidth, "0GB/s", "is nothing at all"),
        (parse_bandwidth, "0%|120%", "must be above 0 and at most 100"),
        (parse_bandwidth, "4GB|4Gi|20-80%|3ways|fast", "expected a percentage (30%) or a rate"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else None,
)
def test_a_mistake_is_explained_in_a_short_line(parse, spellings, says):
    for text in spellings.split("|"):
        with pytest.raises(InputError) as refusal:
            parse(text)
        assert says in str(refusal.value)
        assert len(str(refusal.value)) < 150
