import logging
import os
import struct
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest

from cachelet.pod import Pod, Source
from cachelet.runtime.nri import pause_processes
from cachelet.runtime.nri import plugin as plugin_module
from cachelet.runtime.nri.plugin import NriPlugin
from cachelet.service.backoff import Backoff
from tests.runtime.recorder import UID, WEB
from tests.support.fake_nri import FakeNri, NriError
from tests.support.waiting import wait_for


@pytest.fixture
def plugin(folder, recorder, monkeypatch):
    monkeypatch.setattr(plugin_module, "FIRST_RETRY_SECONDS", 0.001)
    plugin = NriPlugin(folder / "nri.sock", recorder)
    yield plugin
    plugin.stop()


@pytest.fixture
def runtime(request, folder, plugin, recorder):
    with FakeNri(folder / "nri.sock", own_calls=getattr(request, "param", False)) as runtime:
        plugin.start()
        runtime.accept()
        assert recorder.take() == [("synchronize", [])]
        yield runtime


@pytest.mark.parametrize("runtime", [False, True], ids=["StateChange", "own calls"], indirect=True)
@pytest.mark.parametrize("uid", [UID, "0123456789abcdef0123456789abcdef"], ids=["uuid", "static pod"])
def test_a_pods_whole_life(runtime, recorder, uid):
    pod = replace(WEB, uid=uid, network_namespace="/run/netns/cni-1")
    runtime.run_sandbox(pod, pid=40)
    runtime.create_container(pod)
    runtime.start_container(pod, pid=41)
    runtime.stop_sandbox(pod)
    runtime.remove_sandbox(pod)
    assert recorder.take() == [("running", pod, [40]), ("creating", pod), ("starting", pod, [41]), ("stopped", uid)]
    assert recorder.sources == {Source.NRI}
    assert recorder.links == [(True, "fake 1.0")]


def test_pid_0_is_never_passed_on(runtime, recorder):
    runtime.run_sandbox(WEB, pid=0)
    runtime.start_container(WEB, pid=0)
    assert recorder.take() == [("running", WEB, []), ("starting", WEB, [])]


def test_a_refusal_fails_the_container_and_not_the_sandbox(runtime, recorder):
    recorder.refusal = "shop/web: no free slot"
    runtime.run_sandbox(WEB)
    with pytest.raises(NriError, match=r"^shop/web: no free slot$"):
        runtime.create_container(WEB)


def test_an_exception_in_the_agent_is_logged_and_fails_nothing(runtime, recorder, caplog):
    recorder.before = lambda kind: 1 / 0
    runtime.run_sandbox(WEB)
    runtime.create_container(WEB)
    runtime.start_container(WEB)
    runtime.stop_sandbox(WEB)
    runtime.synchronize()
    assert [record.exc_info[0] for record in caplog.records if record.exc_info] == [ZeroDivisionError] * 5


def test_the_late_end_of_an_old_sandbox_leaves_the_pod_running(runtime, recorder):
    old = runtime.run_sandbox(WEB)
    runtime.run_sandbox(WEB)
    runtime.stop_sandbox(WEB, old)
    runtime.remove_sandbox(WEB, old)
    assert recorder.kinds() == ["running", "running"]
    runtime.stop_sandbox(WEB)
    assert recorder.kinds() == ["stopped"]


def test_a_sandbox_that_failed_to_start_ends_at_its_removal(runtime, recorder):
    runtime.run_sandbox(WEB)
    runtime.remove_sandbox(WEB)
    assert recorder.kinds() == ["running", "stopped"]


def test_container_events_do_not_bring_a_stopped_pod_back(runtime, recorder):
    runtime.run_sandbox(WEB)
    runtime.stop_sandbox(WEB)
    runtime.create_container(WEB)
    runtime.start_container(WEB, pid=41)
    assert recorder.kinds() == ["running", "stopped"]


def test_an_unsafe_uid_is_ignored_with_one_warning(runtime, recorder, caplog):
    pod = replace(WEB, uid="../elsewhere")
    runtime.run_sandbox(pod)
    runtime.create_container(pod)
    runtime.start_container(pod)
    runtime.synchronize()
    runtime.stop_sandbox(pod)
    assert recorder.take() == [("synchronize", [])]
    assert caplog.text.count("../elsewhere") == 1


@pytest.mark.parametrize("chunks", [1, 3])
def test_synchronize_lists_the_live_pods(runtime, recorder, chunks):
    busy, idle, gone, nameless, renewed = (Pod(uid, "default", uid) for uid in "abcde")
    runtime.drop()
    for pod in (busy, idle, gone, renewed):
        runtime.run_sandbox(pod)
    runtime.run_sandbox(nameless, pid=0)
    for pod in (busy, gone, nameless, renewed):
        runtime.start_container(pod)
    runtime.stop_sandbox(gone)
    runtime.stop_sandbox(renewed)
    runtime.run_sandbox(renewed)
    runtime.accept(chunks)
    live = [replace(busy, started=True), idle, replace(nameless, started=True), renewed]
    assert recorder.take() == [("synchronize", live)]


def test_a_sandbox_that_went_while_the_connection_was_down_does_not_keep_its_pod_alive(runtime, recorder):
    runtime.run_sandbox(WEB)
    runtime.drop()
    runtime.remove_sandbox(WEB)
    runtime.run_sandbox(WEB)
    runtime.accept()
    runtime.stop_sandbox(WEB)
    assert recorder.kinds() == ["running", "synchronize", "stopped"]


def test_a_listed_sandbox_ends_with_its_pause_process_though_the_runtime_says_nothing(runtime, recorder, monkeypatch):
    monkeypatch.setattr(pause_processes, "CHECK_SECONDS", 0.01)
    runtime.drop()
    runtime.run_sandbox(Pod("alive", "default", "alive"), pid=os.getpid())
    runtime.run_sandbox(Pod("unseen", "default", "in-another-pid-namespace"))
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as pause:
        runtime.run_sandbox(WEB, pid=pause.pid)
        runtime.accept()
        assert recorder.kinds() == ["synchronize"]
    wait_for("the pod's end", lambda: recorder.events)
    runtime.stop_sandbox(WEB)
    assert recorder.take() == [("stopped", UID)]


def test_a_synchronize_over_ttrpcs_own_limit_is_taken(runtime, recorder):
    runtime.drop()
    for number in range(250):
        runtime.run_sandbox(Pod(f"uid-{number}", "default", "big", annotations={"big": "x" * 20_000}))
    runtime.accept()
    [(_, pods)] = recorder.take()
    assert len(pods) == 250


def test_a_connection_that_drops_between_chunks_reports_no_list(runtime, recorder):
    other = Pod("other", "default", "other")
    runtime.drop()
    runtime.run_sandbox(other)
    runtime.run_sandbox(WEB)
    runtime.accept(synchronize=False)
    runtime.synchronize(chunks=2, stop_after=1)
    runtime.drop()
    runtime.remove_sandbox(other)
    runtime.accept()
    assert recorder.take() == [("synchronize", [WEB])]


def test_two_quick_drops_leave_one_connection(runtime, recorder):
    for _ in range(2):
        runtime.drop()
        runtime.accept()
    assert not runtime.another_connection_waits()
    assert [connected for connected, _ in recorder.links] == [True, False, True, False, True]


def frame(connection, data):
    return struct.pack(">II", connection, len(data)) + data


BROKEN = {
    "unknown connection": frame(9, b"x"),
    "oversized frame": struct.pack(">II", 1, 2**31),
    "oversized message": frame(1, struct.pack(">IIBB", 2**31, 9, 1, 0)),
    "unknown type": frame(1, struct.pack(">IIBB", 0, 9, 7, 0)),
    "unreadable request": frame(1, struct.pack(">IIBB", 2, 9, 1, 0) + b"\xff\xff"),
    "reply to no call": frame(1, struct.pack(">IIBB", 0, 9, 2, 0)),
    "registration refused": frame(2, struct.pack(">IIBB", 4, 1, 2, 0) + b"\x0a\x02\x08\x02"),
}


@pytest.mark.parametrize("data", BROKEN.values(), ids=BROKEN)
def test_a_broken_frame_costs_one_reconnect(runtime, recorder, data):
    runtime.send_bytes(data)
    runtime.wait_for_hang_up()
    runtime.accept()
    runtime.run_sandbox(WEB)
    assert recorder.kinds() == ["synchronize", "running"]
    assert [connected for connected, _ in recorder.links] == [True, False, True]
    assert recorder.links[1][1].startswith("the runtime sent a")


def test_an_unreadable_event_does_not_fail_its_pod(runtime, recorder):
    assert runtime.call("CreateContainer", b"\xff\xff") == b""
    assert recorder.take() == []


@pytest.mark.parametrize("call", [{"method": "UpdatePodSandbox"}, {"method": "Configure", "service": "other.Plugin"}])
def test_an_unknown_method_gets_status_12(runtime, call):
    with pytest.raises(NriError) as raised:
        runtime.call(**call)
    assert raised.value.code == 12
    assert runtime.call("Shutdown") == b""


def test_an_absent_socket_is_waited_for_quietly(folder, plugin, recorder, caplog):
    caplog.set_level(logging.INFO, "cachelet")
    plugin.start()
    wait_for("the first attempt", lambda: recorder.links)
    assert caplog.records == []
    with FakeNri(folder / "nri.sock") as runtime:
        runtime.accept()
        assert "is NRI enabled" in recorder.links[0][1]
        assert recorder.links[-1] == (True, "fake 1.0")


def test_retries_back_off_to_two_seconds_and_are_reported_once(folder, recorder, monkeypatch):
    pauses = []
    monkeypatch.setattr(plugin_module, "Backoff", partial(Backoff, clock=lambda: 10 * len(pauses)))
    plugin = NriPlugin(folder / "nri.sock", recorder)
    monkeypatch.setattr(plugin._stopping, "wait", lambda seconds: pauses.append(seconds) or len(pauses) == 8)
    plugin._run()
    assert pauses == [0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 2, 2]
    assert len(recorder.links) == 1


def test_a_runtime_that_never_answers_times_out(folder, plugin, recorder, monkeypatch):
    monkeypatch.setattr(plugin_module, "HANDSHAKE_SECONDS", 0.01)
    with FakeNri(folder / "nri.sock"):
        plugin.start()
        assert "silent" in wait_for("the plugin to give up", lambda: recorder.links)[0][1]


def test_stop_closes_the_connection(runtime, plugin):
    plugin.stop()
    runtime.wait_for_hang_up()


def test_only_the_server_and_the_client_load_grpc():
    modules = ", ".join(f"cachelet.runtime.{name}" for name in ("nri.plugin", "instance", "registration"))
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'grpc' not in sys.modules"], check=True)
