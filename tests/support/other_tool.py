"""Another tool that makes ways its own, in the order of writes that the kernel demands."""

import re

from cachelet.resctrl.tree import read_tree


def take_ways(fs, name="rt", **lines):
    """Makes an exclusive group. Each line has one mask for all domains, or one for each."""
    tree = read_tree(fs)
    held = {
        line: masks if isinstance(masks, dict) else dict.fromkeys(tree[""].schemata[line], masks)
        for line, masks in lines.items()
    }
    for line, masks in held.items():
        for domain, mask in masks.items():
            _clear(fs, line[:2], domain, mask)
    fs.mkdir(name)
    for line, masks in held.items():
        fs.write(f"{name}/schemata", f"{line}:{';'.join(f'{d}={mask:x}' for d, mask in masks.items())}\n")
    fs.write(f"{name}/mode", "exclusive\n")


def lock_ways(fs, domain, mask, name="locked"):
    _clear(fs, "L3", domain, mask)
    fs.mkdir(name)
    fs.write(f"{name}/mode", "pseudo-locksetup\n")
    fs.write(f"{name}/schemata", f"L3:{domain}={mask:x}\n")


def _clear(fs, level, domain, taken):
    """A group that has one of the ways keeps its longest run beside them, or else gets the default group's mask."""
    for name, group in read_tree(fs).items():
        for line, masks in group.schemata.items():
            if line.startswith(level) and masks.get(domain, 0) & taken:
                rest = _longest_run(masks[domain] & ~taken) or read_tree(fs)[""].schemata[line][domain]
                fs.write(f"{name}/schemata".lstrip("/"), f"{line}:{domain}={rest:x}\n")


def _longest_run(mask):
    runs = (match.span() for match in re.finditer("1+", f"{mask:b}"[::-1]))
    return max(((1 << end) - (1 << start) for start, end in runs), key=int.bit_count, default=0)
