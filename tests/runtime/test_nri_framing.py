import contextlib
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cachelet.pod import Source
from cachelet.runtime.nri import mux, ttrpc
from cachelet.runtime.nri.mux import Connection, ProtocolError
from cachelet.runtime.nri.session import Session
from cachelet.runtime.reporter import Reporter
from cachelet.runtime.sandboxes import SandboxIds
from tests.runtime.recorder import Recorder

streams = st.integers(0, 2**32 - 1)
words = st.sampled_from(["", "Configure", "naïve"])
payloads = st.builds(bytes.__mul__, st.binary(max_size=3), st.sampled_from([1, 1360, 4080, 9000]))
messages = st.builds(ttrpc.Request, streams, words, words, payloads) | st.builds(
    ttrpc.Response, streams, payloads, st.integers(0, 16), words
)


@settings(max_examples=50)
@given(st.lists(st.tuples(st.sampled_from(Connection), messages), max_size=4), st.lists(st.floats(0, 1), max_size=8))
def test_messages_survive_any_cutting_of_the_stream(sent, cuts):
    wire = b"".join(mux.encode(connection, ttrpc.encode(message)) for connection, message in sent)
    edges = sorted(int(cut * len(wire)) for cut in cuts)
    frames, decoders = mux.Decoder(), {connection: ttrpc.Decoder() for connection in Connection}
    received = [
        (connection, message)
        for start, end in zip([0, *edges], [*edges, len(wire)], strict=True)
        for connection, frame in frames.feed(wire[start:end])
        for message in decoders[connection].feed(frame)
    ]
    assert received == sent


def test_a_message_may_come_a_byte_at_a_time():
    request = ttrpc.Request(7, "service", "method", b"payload")
    wire = b"".join(struct.pack(">IIB", 1, 1, byte) for byte in ttrpc.encode(request))
    frames, decoder = mux.Decoder(), ttrpc.Decoder()
    assert [m for byte in wire for _, frame in frames.feed(bytes([byte])) for m in decoder.feed(frame)] == [request]


@pytest.mark.parametrize(("size", "lengths"), [(4096, [4096]), (4097, [4096, 1]), (20000, [4096, 15904])])
def test_the_first_frame_of_a_message_fits_the_runtimes_buffer(size, lengths):
    assert [len(frame) for _, frame in mux.Decoder().feed(mux.encode(Connection.PLUGIN, bytes(size)))] == lengths


@settings(max_examples=150)
@given(
    st.sampled_from(["Configure", "Synchronize", "StateChange", "CreateContainer", "StartContainer"]),
    st.binary(max_size=24),
    st.lists(st.tuples(st.integers(0, 99), st.integers(0, 255)), max_size=2),
)
def test_damage_raises_nothing_but_a_protocol_error(method, payload, damage):
    request = ttrpc.Request(1, "nri.pkg.api.v1alpha1.Plugin", method, payload)
    wire = bytearray(mux.encode(Connection.PLUGIN, ttrpc.encode(request)))
    for position, byte in damage:
        wire[position % len(wire)] = byte
    with contextlib.suppress(ProtocolError):
        Session(Reporter(Source.NRI, Recorder()), SandboxIds(), lambda *_: None).feed(bytes(wire))
