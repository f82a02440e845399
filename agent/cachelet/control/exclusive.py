"""Where each exclusive group's ways are its own, and which writes would put another group in them.

A pinned pod's group is exclusive on some L3 domains, and has the shared pool on the others. When those domains change,
no order of whole writes is safe: the other groups must shrink on the new domain first, and grow on the old one last.
Groups are then written some domains at a time.
"""

from collections.abc import Iterator, Set

from cachelet.control.store import Store
from cachelet.planner.layout import Layout, adopt
from cachelet.planner.ways import l3_masks
from cachelet.resctrl import masks, names
from cachelet.resctrl.names import Kind
from cachelet.resctrl.schemata import Schemata

_NOWHERE: frozenset[int] = frozenset()


class ExclusiveDomains:
    def __init__(self, store: Store, empty: Set[str]) -> None:
        """No thread is in the groups of `empty`, so their masks harm nobody."""
        self._store, self._empty = store, empty
        self._layout: Layout
        self._wanted: dict[str, frozenset[int]] = {}
        self._current: dict[str, frozenset[int]] = {}  # as the kernel's masks are now

    def set_layout(self, layout: Layout) -> None:
        self._layout, self._wanted = layout, _exclusive_domains(layout)
        present = [name for name in self._store.tree if names.kind_of(name) is Kind.EXCLUSIVE]
        if not all(name in self._current for name in present):
            self._current = _exclusive_domains(adopt(layout.policy, self._store.tree)) | self._current
        self._current = {name: self._current[name] for name in present}
        for name in self._wanted.keys() & self._store.tree.keys():
            self.record(name)

    def record(self, name: str, pooled: Set[int] = _NOWHERE) -> None:
        """Take note of a group's masks after a write. On the domains of `pooled` it was given the shared pool."""
        if name in self._wanted:
            reached = self._layout.exclusive_ways.keys() - self._unreached(name, self._layout.groups[name].schemata)
            current = self._current.get(name, _NOWHERE) - pooled
            self._current[name] = (current - reached) | (self._wanted[name] & reached)

    def is_unfinished(self, name: str) -> bool:
        """Whether an exclusive group was found without threads and ways, as after a kill just after it was made."""
        unused = name in self._empty and self._wanted.get(name) == _NOWHERE
        return unused and self._layout.groups[name].allocation.found

    def conflicts(self, name: str, lines: Schemata) -> set[int]:
        """The domains where these lines overlap what another group has now, and one of the two is exclusive."""
        return self._conflicts(name, lines, self._wanted.get(name, _NOWHERE))

    def safe_part(self, name: str, target: Schemata) -> Schemata:
        """The L3 masks of a target that can be written now. No domain is released while a new one is not ready."""
        blocked, wanted = self.conflicts(name, target), self._wanted.get(name, _NOWHERE)
        kept = self._current.get(name, _NOWHERE) - wanted if blocked & wanted else _NOWHERE
        return _on(self._unreached(name, target) - blocked - kept, target)

    def detours(self) -> Iterator[tuple[str, Schemata]]:
        """Writes that put a group in the pool above all exclusive ways, old and new, where it is in nobody's way.

        Groups that wait for a domain come first. Those that give one up come last, which is needed only if pods swap
        domains, or if the ways above theirs must move down.
        """
        for releasing in (False, True):
            for name in sorted((self._wanted.keys() & self._store.tree.keys()) - self._empty):
                current, wanted = self._current.get(name, _NOWHERE), self._wanted[name]
                has = l3_masks(self._store.tree[name].schemata)
                ends = {domain: self._end(domain) for domain in (current - wanted if releasing else wanted - current)}
                in_the_way = {
                    d for d, end in ends.items() if has.get(d, 0) & masks.deposit(masks.span(0, end), self._usable(d))
                }
                pool = self._layout.groups[name].allocation.at(ends, self._layout.policy.hardware)
                if lines := _on((in_the_way & self._unreached(name, pool)) - self._conflicts(name, pool), pool):
                    yield name, lines

    def _conflicts(self, name: str, lines: Schemata, own: Set[int] = _NOWHERE) -> set[int]:
        found: set[int] = set()
        if not own and not self._current:
            return found
        for other, group in self._store.tree.items():
            domains = own | self._current.get(other, _NOWHERE)
            if domains and other != name and other not in self._empty and not names.is_foreign(other):
                mine, theirs = l3_masks(lines), l3_masks(group.schemata)
                found.update(domain for domain in domains if mine.get(domain, 0) & theirs.get(domain, 0))
        return found

    def _end(self, domain: int) -> int:
        """How many usable ways lie below the first that is exclusive neither now nor in the layout."""
        tree, usable = self._store.tree, self._usable(domain)
        holders = (name for name, domains in self._current.items() if domain in domains and name in tree)
        ends = (masks.extract(l3_masks(tree[name].schemata).get(domain, 0), usable).bit_length() for name in holders)
        return max([self._layout.exclusive_ways.get(domain, 0), *ends])

    def _usable(self, domain: int) -> int:
        return self._layout.policy.hardware.level("L3")[0].usable(domain)

    def _unreached(self, name: str, target: Schemata) -> set[int]:
        has = self._store.tree[name].schemata
        lines = ((has.get(line, {}), values) for line, values in target.items() if line.startswith("L3"))
        return {domain for now, values in lines for domain, mask in values.items() if now.get(domain) != mask}


def _exclusive_domains(layout: Layout) -> dict[str, frozenset[int]]:
    """A reservation's group is left out, as it never has threads."""
    groups = (group for name, group in layout.groups.items() if names.kind_of(name) is Kind.EXCLUSIVE)
    return {group.name: frozenset(filter(group.is_exclusive_on, layout.exclusive_ways)) for group in groups}


def _on(domains: Set[int], lines: Schemata) -> Schemata:
    caches = (name for name in lines if domains and name.startswith("L3"))
    return {name: {domain: mask for domain, mask in lines[name].items() if domain in domains} for name in caches}
