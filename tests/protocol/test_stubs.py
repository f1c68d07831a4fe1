"""The committed stubs are those of the .proto, and load on the oldest supported runtimes."""

import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from bodyforest_protocol.v1 import bodyforest_pb2 as pb
from bodyforest_protocol.v1 import bodyforest_pb2_grpc

ROOT = Path(__file__).parents[2]
BUF = shutil.which("buf", path=sysconfig.get_path("scripts")) or shutil.which("buf")
needs_buf = pytest.mark.skipif(BUF is None, reason="needs buf: pip install buf-bin")


def buf(*arguments):
    done = subprocess.run([BUF, *arguments], cwd=ROOT / "protos", capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@needs_buf
def test_buf_finds_no_fault():
    assert buf("lint") == b""
    assert buf("format", "--diff") == b""


@needs_buf
def test_the_stubs_match_the_proto():
    (compiled,) = FileDescriptorSet.FromString(
        buf("build", "--as-file-descriptor-set", "--exclude-source-info", "-o-")
    ).file
    for message in (*compiled.message_type, *(inner for one in compiled.message_type for inner in one.nested_type)):
        for field in message.field:
            field.ClearField("json_name")
    assert compiled == FileDescriptorProto.FromString(pb.DESCRIPTOR.serialized_pb), "run protos/generate.sh"


def test_the_stubs_need_no_newer_runtime_than_the_projects_promise():
    def version(text):
        return (*map(int, text.split(".")), 0)[:3]

    generator = re.search(r"Protobuf Python Version: (\S+)", Path(pb.__file__).read_text())[1]
    for project in (ROOT / "pyproject.toml", ROOT / "clients/python/pyproject.toml"):
        oldest = dict(re.findall(r'"(grpcio|protobuf)>=([\d.]+)"', project.read_text()))
        assert version(bodyforest_pb2_grpc.GRPC_GENERATED_VERSION) <= version(oldest["grpcio"]), project
        assert version(generator) <= version(oldest["protobuf"]), project


def test_track_frame_has_the_fields_of_track_since_one_handler_serves_both():
    def fields(message):
        return [(field.name, field.number, field.type, field.message_type) for field in message.DESCRIPTOR.fields]

    assert fields(pb.TrackFrameRequest) == [one for one in fields(pb.TrackRequest) if one[0] not in ("frames", "rig")]
    assert fields(pb.WatchResponse) == fields(pb.TrackResponse)  # a rig's result is encoded once for both
    assert fields(pb.TrackFrameResponse) == fields(pb.TrackResponse)


def test_the_csharp_namespace():
    assert pb.DESCRIPTOR.GetOptions().csharp_namespace == "Bodyforest.V1"
