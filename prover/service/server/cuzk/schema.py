"""The messages and calls of proving.proto, compiled when this is imported."""

import tempfile
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_tools import protoc

MOST_MESSAGE_BYTES = 256 * 2**20
_PROTO = Path(__file__).with_name("proving.proto")


def _compile() -> Any:
    """Into a pool of its own, so that a program may also import cuzk's generated code."""
    with tempfile.NamedTemporaryFile() as compiled:
        protoc.main(["protoc", f"--proto_path={_PROTO.parent}", f"--descriptor_set_out={compiled.name}", _PROTO.name])
        (file,) = descriptor_pb2.FileDescriptorSet.FromString(compiled.read()).file
    return descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())


SERVICE = _compile().services_by_name["ProvingEngine"]


def messages_of(call: str) -> tuple[Any, Any]:
    """The classes of a call's request and of its response."""
    method = SERVICE.methods_by_name[call]
    return message_factory.GetMessageClass(method.input_type), message_factory.GetMessageClass(method.output_type)


def caller(channel: grpc.Channel, call: str) -> grpc.UnaryUnaryMultiCallable:
    """A client's function for one call. It takes the request's fields as a dict."""
    request, response = messages_of(call)
    path = f"/{SERVICE.full_name}/{call}"
    return channel.unary_unary(path, lambda fields: request(**fields).SerializeToString(), response.FromString)
