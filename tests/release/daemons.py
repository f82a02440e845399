"""The daemons of any version as subprocesses, reached only through their sockets."""

import json
import os
import shutil
import socket
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from prometheus_client.parser import text_string_to_metric_families

from tests.support.logs import show_on_failure
from tests.support.needs import need
from tests.support.waiting import wait_for

_HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def running(arguments, environment, log, is_ready):
    """Run Python in the background until the block ends, and then send SIGTERM, as an upgrade does."""
    show_on_failure(log)
    with log.open("ab") as output:
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        wait_for(f"{command} to be ready", lambda: process.poll() is not None or is_ready(), 180)
        assert process.poll() is None, f"{command} ended with {process.returncode}:\n{log.read_text()}"
        yield
        process.terminate()
        process.wait(60)
    finally:
        if process.poll() is None:
            process.terminate()  # A simulator that is killed at once leaves its mount behind.
            try:
                process.wait(10)
            finally:
                process.kill()


def mounted_simulator(version, profile, mount_point, log):
    fuse = Path("/dev/fuse")
    need(fuse.exists() and os.access(fuse, os.W_OK) and shutil.which("fusermount3"), "needs fuse3, and /dev/fuse")
    arguments = ["-m", "cachelet", "sim", "mount", "--profile", profile, mount_point]
    return running(arguments, version.environment(), log, (mount_point / "info").exists)


class GrpcClient:
    """Calls an agent with the messages of a release's own .proto files."""

    def __init__(self, release, socket_path):
        self._socket = socket_path
        self._pool = descriptor_pool.DescriptorPool()
        descriptors = (release.source / "proto/descriptors.pb").read_bytes()
        for file in descriptor_pb2.FileDescriptorSet.FromString(descriptors).file:
            self._pool.Add(file)

    def _call(self, service, name, **fields):
        method = self._pool.FindServiceByName(service).methods_by_name[name]
        request, response = map(message_factory.GetMessageClass, (method.input_type, method.output_type))
        options = [("grpc.default_authority", "localhost"), ("grpc.use_local_subchannel_pool", 1)]
        with grpc.insecure_channel(f"unix:{self._socket}", options) as channel:
            call = channel.unary_unary(f"/{service}/{name}", request.SerializeToString, response.FromString)
            return call(request(**fields), timeout=60)

    def hook(self, name, **fields):
        self._call("runtime.v1alpha1.RuntimeHookService", name, **fields)

    def status(self):
        return json.loads(self._call("cachelet.v1alpha1.AgentService", "GetStatus").json)

    def answers(self):
        try:
            return bool(self.status())
        except grpc.RpcError:
            return False


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def fetch(url, body=None):
    with _HTTP.open(url, body and json.dumps(body).encode(), 60) as answer:
        return answer.read().decode()


def is_ready(address):
    try:
        fetch(f"http://{address}/readyz")
    except OSError:
        return False
    return True


def metrics(address):
    """Each metric's type and, if it has samples, the names of its labels."""
    found = {}
    for family in text_string_to_metric_families(fetch(f"http://{address}/metrics")):
        if family.name.endswith("_created"):  # The client library adds these, and the manual does not offer them.
            continue
        entry = found[family.name + "_total" * (family.type == "counter")] = {"type": family.type}
        if family.samples:
            entry["labels"] = " ".join(sorted({label for sample in family.samples for label in sample.labels}))
    return found
