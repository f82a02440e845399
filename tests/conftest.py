import os

pytest_plugins = ["tests.support.logs", "tests.support.places"]

if "CACHELET_PLACE" not in os.environ:  # hypothesis takes seconds to import under emulation
    from hypothesis import HealthCheck, settings

    # The same examples on every run, and none judged by the clock.
    settings.register_profile(
        "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
    )
    settings.register_profile("explore", settings.get_profile("seeded"), derandomize=False, max_examples=2000)
    settings.load_profile("seeded")
