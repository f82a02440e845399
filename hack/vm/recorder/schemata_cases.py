"""What is recorded of control groups, their schemata and their modes."""

from hack.vm.recorder.system import get
from hack.vm.recorder.transcript import Cases

CASES = Cases()


@CASES.add()
def new_group(r):
    r.mkdir("a", "a")
    r.list(".", "a", "a/mon_groups", "a/mon_data", "a/mon_data/mon_L3_00")
    r.read(*(f"a/{f}" for f in ["schemata", "size", "mode", "tasks", "cpus", "cpus_list"]))
    r.rmdir("a", "a")
    r.read("a/schemata")


@CASES.add()
def closid_exhaustion(r):
    n = 0
    while not r.mkdir(f"g{n}"):
        n += 1
    r.list(".")
    r.mkdir("g0", "g0/mon_groups/m")
    r.rmdir("g1")
    r.mkdir("again", "toomany")


@CASES.add(needs_l3=True)
def closid_reuse(r):
    r.mkdir("a")
    r.masks("a", 3)
    r.write("a/schemata", "MB:0=30\n")
    r.rmdir("a")
    r.mkdir("b")
    r.read("b/schemata")


@CASES.add(needs_l3=True)
def schemata_partial(r):
    r.mkdir("a")
    r.tries(
        "a/schemata", f"{r.L3}:1=f\n", f"{r.L3}:0=3\n", "MB:1=50\n", f"MB:1=40;0=20\n{r.L3}:1=7;0=1\n", get("schemata")
    )
    r.read("schemata")


@CASES.add(needs_l3=True)
def schemata_syntax(r):
    r.mkdir("a")
    for text in [
        "L3:0=1", "", "\n", "L3:0=3\n\n", "\nL3:0=3\n", "  L3:0=7\n", "L3 :0=f\n", "L3: 0=1\n",
        "L3:0 =1\n", "L3:0= 1f \n", "L3:0=1; 1=1\n", "L3:0=3 ;1=3\n", "\tL3:0=7\t\n", "L3:0=f\r\n",
        "l3:0=1\n", "L3:0=FF\n", "L3:0=0x3f\n", "L3:0=0X1F\n", "L3:0=00000000003\n", "L3:0=+7\n",
        "L3:0=-1\n", "L3:00=f\n", "L3:+0=1\n", "L3:0x0=1\n", "L3:0=3;\n", "L3:0=7;;\n", "L3:0=7; \n",
        "L3:;0=7\n", "L3:0=7,1=7\n", "L3:\n", "L3\n", "L3:0\n", "L3:0=\n", "L3:=1\n", "L3:0=1=1\n",
        "L3:0=xyz\n", "L3:0=1_f\n", "L3:0=1 f\n", "# note\nL3:0=1\n", ":0=1\n",
    ]:  # fmt: skip
        r.tries("a/schemata", text.replace("L3", r.L3))


@CASES.add(needs_l3=True)
def schemata_domains_and_resources(r):
    r.mkdir("a")
    r.tries(
        "a/schemata",
        f"{r.L3}:0=1;0=3\n",
        f"{r.L3}:0=1\n{r.L3}:0=3\n",
        f"{r.L3}:0=1\n{r.L3}:1=3\n",
        "MB:0=20;0=30\n",
        f"{r.L3}:99=1\n",
        f"{r.L3}:0=7;99=1\n",
        f"{r.L3}:-1=1\n",
        "MB:99=50\n",
        *(f"{res}:0=f\n" for res in ["L4", "L2", "L3", "L3CODE", "L3DATA", "L2CODE", "L2DATA", "SMBA", "L3_MON"]),
    )


@CASES.add(needs_l3=True)
def schemata_masks(r):
    r.mkdir("a")
    for res in r.caches:
        full = r.full[res]
        r.tries(
            "a/schemata",
            *(
                f"{res}:0={m:x}\n"
                for m in (1, 5, 0xF0F & full, 0, full, full + 1, full * 2 + 1, (full + 1) // 2, 1 << 32, 1 << 64)
            ),
        )
    r.tries("schemata", f"{r.L3}:0=0\n")


@CASES.add()
def schemata_mb(r):
    r.mkdir("a")
    r.tries(
        "a/schemata",
        *(
            f"MB:0={v}\n"
            for v in (
                50,
                51,
                55,
                59,
                11,
                10,
                9,
                1,
                0,
                91,
                100,
                101,
                2047,
                2048,
                2049,
                2**32 - 1,
                2**32,
                -1,
                "+20",
                "030",
                "0x20",
                " 40 ",
                "50%",
                "50.0",
                "",
            )
        ),
    )
    r.tries("a/schemata", "MB:0=60", "mb:0=60\n", "MB:0=60;\n")
    r.read("a/size")


@CASES.add(needs_l3=True)
def schemata_atomicity(r):
    r.mkdir("a")
    r.tries(
        "a/schemata",
        f"{r.L3}:0=3\nMB:0=bad\n",
        f"MB:0=20\n{r.L3}:0=bad!\n",
        f"{r.L3}:0=3;1=bad!\n",
        "MB:0=30;1=bad\n",
        f"{r.L3}:0=3\nL4:0=1\n",
        f"{r.L3}:1=1\n",
    )


@CASES.add()
def last_cmd_status(r):
    r.mkdir("a")
    r.write("a/schemata", "L4:0=1\n")
    r.read("a/schemata")
    r.list("a")
    r.write("a/schemata", "MB:0=50")
    r.write("a/mode", "shareable")
    r.mkdir("a", "b")
    r.rmdir("b")
    r.write("a/tasks", "\n")
    r.write("a/schemata", "x" * 600 + ":0=1\n")
    r.write("a/schemata", "MB:0=50\n")


@CASES.add(needs_l3=True)
def mode_syntax(r):
    r.mkdir("a")
    r.tries(
        "a/mode",
        "shareable\n",
        "shareable",
        " shareable\n",
        "Shareable\n",
        "bogus\n",
        "\n",
        "pseudo-locked\n",
        "pseudo-locksetup\n",
    )
    r.tries("mode", "pseudo-locksetup\n")


@CASES.add(needs_l3=True)
def exclusive(r):
    usage = [f"info/{res}/bit_usage" for res in r.caches]
    r.mkdir("a")
    r.masks("a", 3)
    r.tries("a/mode", "exclusive\n")  # overlaps the default group
    r.masks("", ~0xF)
    r.tries("a/mode", "exclusive\n")
    r.read(*usage)
    r.mkdir("b")
    r.read("b/schemata", "b/mode", *usage)
    r.tries("b/schemata", f"{r.L3}:0=6\n", f"{r.L3}:0=c\n")
    r.tries("schemata", f"{r.L3}:0={r.full[r.L3]:x}\n")
    r.tries("a/schemata", f"{r.L3}:0=7\n", f"{r.L3}:0=1\n", "MB:0=50\n")
    r.tries("a/mode", "shareable\n")
    r.tries("b/schemata", f"{r.L3}:0=3\n")
    r.tries("a/mode", "exclusive\n")
    r.rmdir("a", "b")
    r.read("schemata", *usage)


@CASES.add(needs_l3=True)
def exclusive_needs_every_domain_and_cache(r):
    r.mkdir("a")
    r.write("schemata", f"{r.L3}:0=f0\n")
    r.write("a/schemata", f"{r.L3}:0=3\n")
    r.tries("a/mode", "exclusive\n")
    for res in r.caches:
        r.write("schemata", f"{res}:" + ";".join(f"{d}=f0" for d in r.domains[res]) + "\n")
        r.write("a/schemata", f"{res}:" + ";".join(f"{d}=3" for d in r.domains[res]) + "\n")
        r.tries("a/mode", "exclusive\n")


@CASES.add(needs_l3=True)
def exclusive_and_shareable_bits(r):
    top = (r.full[r.L3] + 1) // 2
    r.mkdir("a")
    r.masks("", 0xF)
    r.masks("a", 0x30)
    r.write("a/schemata", f"{r.L3}:0={top:x}\n")
    r.tries("a/mode", "exclusive\n")
    r.masks("a", 0x30)
    r.tries("a/mode", "exclusive\n")
    r.tries("a/schemata", f"{r.L3}:0={top:x}\n")
    r.read(f"info/{r.L3}/bit_usage")


@CASES.add(needs_l3=True)
def exclusive_in_the_middle(r):
    r.mkdir("a")
    r.masks("", ~0xF)
    r.masks("a", 0xC)
    r.tries("a/mode", "exclusive\n")
    r.mkdir("b")
    r.read("b/schemata", f"info/{r.L3}/bit_usage")


@CASES.add(needs_l3=True)
def exclusive_default_group(r):
    r.tries("mode", "exclusive\n")
    r.mkdir("a")
    r.read("a/schemata")
    r.rmdir("a")
    r.masks("", 0xF)
    r.tries("mode", "exclusive\n")
    r.mkdir("a")
    r.read("a/schemata")


@CASES.add(needs_l3=True)
def new_group_after_default_shrank(r):
    r.masks("", 3)
    r.write("schemata", "MB:0=20\n")
    r.mkdir("a")
    r.read("a/schemata")


@CASES.add(needs_l3=True)
def size_and_bit_usage(r):
    r.mkdir("a")
    for group, mask in ("a", 1), ("a", 0xF), ("", 0x3C), ("a", 0x55), ("a", 0):
        r.masks(group, mask)
        r.read("size", "a/size", *(f"info/{res}/bit_usage" for res in r.caches))
