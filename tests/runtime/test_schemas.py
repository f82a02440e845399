import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool

from cachelet.runtime.generated import nri_pb2
from tests.support.needs import need
from tests.support.paths import LAB, ROOT

UPSTREAM = LAB / "schemas/usr/share/gocode/src/github.com/containerd/nri/pkg/api/api.proto"


def test_the_oldest_protobuf_that_we_allow_loads_the_generated_code():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    [allowed] = [line.removeprefix("protobuf>=") for line in dependencies if line.startswith("protobuf>=")]
    needed = re.search(r"Protobuf Python Version: (\S+)", Path(nri_pb2.__file__).read_text())[1]
    assert [int(part) for part in allowed.split(".")] >= [int(part) for part in needed.split(".")]


def assert_subset(ours, theirs):
    for field in ours.fields:
        other = theirs.fields_by_number[field.number]
        assert (field.name, field.type, field.is_repeated) == (other.name, other.type, other.is_repeated)
        if field.message_type:
            assert_subset(field.message_type, other.message_type)
        if field.enum_type:
            for value in field.enum_type.values:
                assert other.enum_type.values_by_name[value.name].number == value.number


@pytest.mark.lab
def test_our_nri_schema_is_a_subset_of_upstreams(tmp_path):
    need(UPSTREAM.exists(), "NRI's schema is not in the lab; run hack/lab/fetch")
    compiled = tmp_path / "api.pb"
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{UPSTREAM.parent}", f"-o{compiled}", UPSTREAM.name]
    subprocess.run(protoc, check=True)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file[0])

    compared = set()
    for service in nri_pb2.DESCRIPTOR.services_by_name.values():
        upstream = pool.FindServiceByName(service.full_name).methods_by_name
        # Older schemas have no call of its own for most events.
        for method in (method for method in service.methods if method.name in upstream):
            assert_subset(method.input_type, upstream[method.name].input_type)
            assert_subset(method.output_type, upstream[method.name].output_type)
            compared.add(method.name)
    assert compared >= {"RegisterPlugin", "Configure", "Synchronize", "StateChange", "CreateContainer"}
