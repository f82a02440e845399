from tests.support.waiting import wait_for


def test_readyz_warns_of_a_lost_runtime_and_a_refused_config_and_stays_ready(bench):
    def readyz():
        reply = bench.agent.readiness()
        assert reply.status == 200
        return reply.body.decode()

    bench.start()
    wait_for("nothing to be wrong", lambda: readyz() == "ok\n")
    bench.nri.close()
    wait_for("the warning about NRI", lambda: readyz().startswith("ok\nwarning: no link to NRI: "))
    bench.config.write_text("clases: {}")
    bench.agent.loop.submit(bench.agent.config.reload)
    wait_for("the warning about the config", lambda: "\nwarning: the new config is refused: " in readyz())
