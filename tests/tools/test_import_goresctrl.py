"""An imported config gives the schemata that goresctrl would, and what goresctrl refuses is refused."""

import pytest

from cachelet.errors import InputError
from cachelet.sim.spec import simulate
from cachelet.tools.imports.goresctrl import convert, read_hardware
from tests.support.node import SimulatedNode, pod


def imported(machine, text):
    return convert(text, read_hardware(simulate(machine)) if machine else None)


def one_class(partition, rdt_class):
    """A partition with the class `a`."""
    return f"partitions: {{p: {{{partition}{', ' * bool(partition)}classes: {{a: {{{rdt_class}}}}}}}}}"


def l3(partition, rdt_class):
    return one_class(f"l3Allocation: {partition}", f"l3Allocation: {rdt_class}")


def mb(partition, rdt_class):
    return one_class(f"mbAllocation: {partition}", f"mbAllocation: {rdt_class}")


def split(*shares):
    """The partitions a, b and so on, each with a class of its name."""
    entries = (
        f"{name}: {{l3Allocation: {share}, classes: {{{name}: }}}}" for name, share in zip("abcd", shares, strict=False)
    )
    return f"partitions: {{{', '.join(entries)}}}"


WITH_CDP = "{all: {unified: 50%, code: 20%, data: 50-100%}}"
OPTIONAL = "options: {l2: {optional: true}, l3: {optional: yes}}\n"

# What goresctrl wrote for each, as the kernel reads it back; the groups are in name order.
RESULTS = [
    ("skx", l3("100%", "20-80%"), "L3=1fc MB=100"),
    ("skx", l3("100%", "0-30%"), "L3=f MB=100"),
    ("skx", l3("60%", "50%"), "L3=7 MB=100"),
    ("skx", l3('"0xf0"', '"0x6"'), "L3=60 MB=100"),
    ("skx", l3("4-7", '"2,3"'), "L3=c0 MB=100"),
    ("skx", l3("4-7", '"1"'), "L3=20 MB=100"),
    ("skx", l3("100%", "{1: 30%}"), "L3:0=7ff;1=f MB=100"),
    ("skx", l3("100%", '{all: 50%, "0,8-11": 10%}'), "L3:0=1;1=3f MB=100"),
    ("skx", one_class("L3Allocation: {all: {Unified: 50%}}", ""), "L3=1f MB=100"),
    ("hsw", l3("100%", "1%"), "L3=3"),
    ("hsw", l3("100%", "50-50%"), "L3=300"),
    ("skx", split("60%", "40%"), "L3=7f MB=100 | L3=780 MB=100"),
    ("skx", split("33%", "33%", "33%"), "L3=7 MB=100 | L3=38 MB=100 | L3=3c0 MB=100"),
    ("hsw", split("90%", "1%", "9%"), "L3=ffff | L3=30000 | L3=c0000"),
    ("amd", split("75%", "25%"), "L3=fff MB=2048 | L3=f000 MB=2048"),
    ("skx", l3("100%", WITH_CDP), "L3=3f MB=100"),
    ("skx:cdp", l3("100%", WITH_CDP), "L3CODE=7 L3DATA=7e0 MB=100"),
    ("skx:cdp", l3("100%", "30%"), "L3CODE=f L3DATA=f MB=100"),
    ("spr", one_class("l2Allocation: 50%", "l2Allocation: {2: 50%}"), "L2:0=ff;1=ff;2=f;3=ff L3=7fff MB=100"),
    ("skx", mb("[50%]", "[1000MBps, 50%, 90%]"), "L3=7ff MB=30"),
    ("skx", mb("[20%]", "{1: [5%]}"), "L3=7ff MB:0=20;1=10"),
    ("mpam", mb("[33%]", "[50%]"), "L3=fffffff MB=16"),
    ("skx:mba_MBps", mb("[50%, 1000MBps]", "{all: [1500MBps], 1: [700MBps]}"), "L3=7ff MB:0=1000;1=700"),
    ("skx", OPTIONAL + one_class("l2Allocation: 50%", "l2Allocation: 50%"), "L3=7ff MB=100"),
    ("skx-stock", OPTIONAL + l3("50%", "50%"), "MB=100"),
    ("skx", mb("[100%]", "[5GBps, 50%]"), "L3=7ff MB=50"),
    ("skx", mb("[100%]", '["50", null, 30%]'), "L3=7ff MB=30"),
    ("amd", "options: {mb: {optional: true}}\n" + mb("[100%]", "[48%]"), "L3=ffff MB=2048"),
    ("skx", mb("[50%]", "[120%]"), "L3=7ff MB=60"),
    ("skx", mb("[5%]", "[120%]"), "L3=7ff MB=20"),
    ("skx", split("0%", "100%"), "L3=1 MB=100 | L3=7fe MB=100"),
    ("skx", l3("null", "50%"), "L3=3f MB=100"),
    ("skx", l3("100%", '{"+1": 30%, "": 10%, 9: 0%}'), "L3:0=7ff;1=f MB=100"),
    ("skx", l3("100%", "{all: {unified: 30%, note: x}}"), "L3=f MB=100"),
    ("skx", one_class("l2Allocation: 20-80%", ""), "L3=7ff MB=100"),
]

# goresctrl 0.3.0 refuses each, when it reads its file strictly; or the kernel refuses what it writes.
REFUSED = [
    ("skx", "partition: {}", "partition: unknown key; did you mean 'partitions'?"),
    ("skx", one_class("", "l3Alocation: 5%"), "partitions.p.classes.a.l3Alocation: unknown key"),
    ("skx", 'options: {l3: {optional: "true"}}', "expected true or false, without quotes"),
    (
        "skx",
        one_class("l2Allocation: 50%", "l2Allocation: 50%"),
        "no L2 allocation; remove it, or set options.l2.optional",
    ),
    ("hsw", mb("[50%]", "[50%]"), "this node has no MB allocation"),
    ("skx", one_class("", "l3Allocation: 50%"), "its partition has no L3 allocation"),
    ("skx", one_class("", "mbAllocation: [50%]"), "its partition has no MB allocation"),
    ("skx", l3("20-80%", "50%"), "only a class may have a range"),
    *(("skx", l3("100%", bad), "percentages from 1 to 100") for bad in ("101%", "0%", "60-50%")),
    *(("skx", l3("100%", bad), "expected a percentage (60%)") for bad in ("30 %", "' 30%'", "2.5%", "3-3", "ff")),
    *(("skx", l3("100%", bad), "one contiguous run") for bad in ('"0x5"', '"0,2"', '"0x0"')),
    ("skx", l3("100%", "5"), "'5' is ambiguous"),
    ("hsw", l3("100%", '"0x1"'), "minimum of 2 ways"),
    ("skx", l3('"0xf0"', '"0x1f"'), "does not fit in the 4 ways of its partition"),
    ("skx", l3('"0xfff"', "100%"), "reaches beyond this node's 11 L3 ways"),
    *(("skx", l3("100%", f"{{{ids}: 5%}}"), "expected `all` or ids") for ids in ("x", "3-1", "1-1", "128")),
    ("skx", l3("100%", "{all: {code: 5%, data: 5%}}"), "unified: is required"),
    ("skx", l3("100%", "{all: {unified: 5%, code: 5%}}"), "code and data come together"),
    ("skx", split("60%", "50%"), "total 110%"),
    ("skx", split("60%", "null"), "total 160%"),
    ("skx", "partitions: {a: {l3Allocation: 60%}, b: {}}", "all partitions must give one, or none"),
    ("skx", split("{all: {unified: 5%, code: 5%, data: 5%}}", "50%"), "has no value for L3 id 0 (code)"),
    ("skx", split("60%", '"0xf"'), "masks and percentages are mixed"),
    ("skx", split("0-3", "3-5"), "shares the ways 0x8"),
    ("skx", split("5%", "5%", "5%"), "which is too few"),
    ("skx", mb("50%", "[50%]"), "expected a list"),
    ("skx", mb("[[50%], 50%]", "[50%]"), "expected a value such as 50% or 1000MBps, found a list"),
    ("skx", mb("[100%]", "[1000MBps]"), "has no value in %"),
    ("skx:mba_MBps", mb("[1000MBps]", "[50%]"), "has no value in MBps"),
    ("skx", mb("[100%]", "[120%]"), "its bandwidth comes to 120%, which the kernel refuses"),
    ("skx", mb("[50%]", "[128%]"), "a whole number up to 127%"),
    ("skx", "partitions: {p: {classes: {a: }}, q: {classes: {a: }}}", "names must be unique"),
    ("skx", 'partitions: {p: {classes: {"": , system/default: }}}', "names must be unique"),
    *(("skx", f'partitions: {{p: {{classes: {{"{name}": }}}}}}', "a class's name may not") for name in ("..", "a/b")),
    ("hsw", "partitions: {p: {classes: {a: , b: , c: , d: }}}", "need 4 control groups, and this node has 3"),
]


@pytest.mark.parametrize(("machine", "text", "gets"), RESULTS)
def test_schemata(machine, text, gets):
    node = SimulatedNode(machine, imported(machine, text).text)
    assert " | ".join(map(node.values, node.groups())) == gets
    assert node.layout.problems == ()


@pytest.mark.parametrize(("machine", "text", "says"), REFUSED)
def test_refusals(machine, text, says):
    with pytest.raises(InputError) as refusal:
        imported(machine, text)
    assert says in str(refusal.value)


@pytest.mark.parametrize("name", ["system/default", '""'])
def test_the_default_class_is_the_default_group_and_gets_its_full_values_too(name):
    node = SimulatedNode("skx", imported("skx", l3("100%", "30%").replace("{a:", f"{{{name}:")).text, start=False)
    node.kernel.write("schemata", "MB:0=50\n")
    node.start()
    assert (node.groups(), node.values("")) == ([], "L3=f MB=100")


@pytest.mark.parametrize(
    ("machine", "text", "says"),
    [
        (
            "skx",
            one_class("", "kubernetes: {denyPodAnnotation: true}"),
            "no pod may use it, as io.kubernetes.cri.rdt-class is not read",
        ),
        (
            "skx-stock",
            OPTIONAL + one_class("l3Allocation: 50%", ""),
            "not carried over; this node has no L3 allocation",
        ),
        ("skx", l3("100%", "{7: 50%}"), "ids that this node lacks are not carried over"),
        ("skx", l3("100%", WITH_CDP), "code and data are not carried over"),
        ("skx", mb("[100%]", "[50%, 900MBps]"), "only 50% is carried over"),
        ("skx", mb("[100%]", "[50, 30%]"), "mbAllocation[0]: '50' is not carried over"),
        ("skx", l3("100%", "0xf"), "read as a mask, though goresctrl takes one only in quotes"),
        ("amd", mb("[100%]", "[48%]"), "which this node reads as 6GB/s"),
        ("amd", "options: {mb: {optional: true}}\n" + one_class("mbAllocation: [50%]", ""), "min_bandwidth is 0"),
        ("", l3("4-7", '"0x3"'), "no hardware was given"),
    ],
)
def test_what_is_lost_or_would_surprise_is_listed(machine, text, says):
    (note,) = imported(machine, text).notes
    assert says in note


def test_without_hardware_plain_masks_are_imported_and_a_percentage_asks_for_it():
    assert SimulatedNode("skx", imported("", l3("4-7", '"0x3"')).text).values("cachelet-class-a") == "L3=30 MB=100"
    with pytest.raises(InputError, match="add --resctrl-root /sys/fs/resctrl on the node, or --profile"):
        imported("", l3("100%", "50%"))


@pytest.mark.parametrize(
    ("flags", "group"),
    [
        ("", "cachelet-class-a"),
        ("denyContainerAnnotation: true", "cachelet-class-a"),
        ("denyPodAnnotation: false", "cachelet-class-a"),
        ("denyPodAnnotation: true", ""),
    ],
)
def test_a_pod_gets_the_class_that_its_old_annotation_names_unless_that_is_denied(flags, group):
    node = SimulatedNode("skx", imported("skx", one_class("", f"kubernetes: {{{flags}}}")).text)
    node.run(pod("web", annotations={"rdt.resources.beta.kubernetes.io/pod": "a"}))
    assert {control for control, _ in node.where("web")} == {group}
    assert node.status.node().pods["default/web"].reason == ("" if group else "ClassNotAllowed")
