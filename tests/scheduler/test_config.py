import pytest

from cachelet.scheduler import InputError, Registry
from cachelet.scheduler import plugin as points
from cachelet.scheduler.config import load_profiles
from tests.support.paths import ROOT


@pytest.fixture
def load(scheduler, tmp_path):
    def load(text, registry=None, encoding="utf-8"):
        (path := tmp_path / "profiles.yaml").write_bytes(text.encode(encoding))
        return load_profiles(path, registry or Registry(), scheduler.context)

    return load


def scorers(profile):
    return [(type(scorer.plugin).__name__, scorer.weight) for scorer in profile.at(points.Scorer)]


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_the_example(load, encoding, newline):
    profiles = load((ROOT / "examples/scheduler.yaml").read_text().replace("\n", newline), encoding=encoding)
    assert sorted(profiles) == ["default", "packed"]
    assert scorers(profiles["packed"])[-2:] == [("SharedGroup", 1), ("PackWays", 3)]


def test_the_default_profile_takes_a_plugin_of_the_same_name_from_the_config(load):
    profiles = load("plugins: [{type: pack-ways, name: shared-group}]")
    assert ("PackWays", 1) in scorers(profiles["default"])


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("kind: AgentConfig\nclasses: {}", "kind: expected SchedulerConfig"),
        ("profile: []", "profile: unknown key; did you mean 'profiles'"),
        ("plugins: [{type: pack-way}]", r"plugins\[0\].type: there is no plugin type 'pack-way'; did you mean"),
        ("plugins: [{name: x}]", r"plugins\[0\].type: expected a plugin type"),
        ("plugins: [{type: random, params: {}}]", "unknown key"),
        ("plugins: [{type: random, parameters: {seed: 1}}]", r"plugins\[0\].parameters: this plugin takes no"),
        ("plugins: [{type: random}, {type: random}]", "give this one a `name`"),
        ("profiles: [{name: a, plugins: [{pluginRef: random}]}]", "`plugins` has none named 'random'"),
        ("profiles: [{name: a}, {name: a}]", "a profile named 'a' already"),
        ("plugins: [{type: random}]\nprofiles: [{name: a, plugins: [{pluginRef: random, weight: 2}]}]", "no weight"),
        ("plugins: [{type: pack-ways}]\nprofiles: [{name: a, plugins: [{pluginRef: pack-ways, weight: -1}]}]", "0 to"),
        (
            "plugins: [{type: random}, {type: highest-score}]\n"
            "profiles: [{name: a, plugins: [{pluginRef: random}, {pluginRef: highest-score}]}]",
            r"profiles\[0\].plugins\[1\]: a profile has one picker",
        ),
    ],
)
def test_a_mistake_names_the_file_and_the_key(load, text, problem):
    with pytest.raises(InputError, match=f"profiles.yaml: .*{problem}"):
        load(text)


@pytest.mark.parametrize(
    ("text", "warnings"),
    [
        ((ROOT / "examples/scheduler.yaml").read_text(), []),
        ("plugins: [{type: storage}]", []),
        ("plugins: [{type: pack-ways}]", ["no profile uses the plugin 'pack-ways'"]),
        (
            "plugins: [{type: pack-ways}]\nprofiles: [{name: default, plugins: [{pluginRef: pack-ways}]}]",
            ["the profile 'default' lacks `cache-capacity`"],
        ),
    ],
    ids=["example", "default's own", "unused", "no capacity"],
)
def test_a_config_that_does_less_than_it_seems_to_is_warned_of(load, caplog, text, warnings):
    load(text)
    assert [message.split(";")[0].split(",")[0] for message in caplog.messages] == warnings


def test_a_factory_that_crashes_is_an_error_and_not_a_traceback(load):
    registry = Registry()
    registry.register("fragile", lambda parameters, context: 1 / 0)
    with pytest.raises(InputError, match="'fragile' failed to start: ZeroDivisionError"):
        load("plugins: [{type: fragile}]", registry)
    with pytest.raises(InputError, match="registered already"):
        registry.register("random", print)
