"""Reflection, as grpcurl uses it."""

from google.protobuf import descriptor_pool, empty_pb2, message_factory
from google.protobuf.unknown_fields import UnknownFieldSet

from harness import PATIENCE

# Field numbers of ServerReflectionRequest and ServerReflectionResponse.
FILE_CONTAINING_SYMBOL, FILE_DESCRIPTORS = 4, 4
LIST_SERVICES, SERVICES = 7, 6


def fields(message, number):
    found = UnknownFieldSet(empty_pb2.Empty.FromString(message))
    return [field.data for field in found if field.field_number == number]


def ask(server, question, text, answer):
    """The list in the reply's field `answer`."""
    rpc = server.channel.stream_stream("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo")
    request = bytes([question << 3 | 2, len(text)]) + text
    (reply,) = rpc(iter([request]), timeout=PATIENCE)
    assert fields(reply, answer), reply
    return fields(fields(reply, answer)[0], 1)


def describe(server, service):
    pool = descriptor_pool.DescriptorPool()
    # A file comes before those that it imports.
    for file in reversed(ask(server, FILE_CONTAINING_SYMBOL, service.encode(), FILE_DESCRIPTORS)):
        pool.AddSerializedFile(file)
    return pool.FindServiceByName(service)


def test_every_listed_service_is_described(server):
    names = [fields(one, 1)[0].decode() for one in ask(server, LIST_SERVICES, b"", SERVICES)]
    assert {"convd.v1.ConvService", "grpc.health.v1.Health"} <= set(names)
    assert all(describe(server, name).methods for name in names)


def test_health_is_called_from_its_description(server):
    check = describe(server, "grpc.health.v1.Health").methods_by_name["Check"]
    request, response = map(message_factory.GetMessageClass, (check.input_type, check.output_type))
    rpc = server.channel.unary_unary(
        "/grpc.health.v1.Health/Check", request.SerializeToString, response.FromString
    )
    assert rpc(request(service="convd.v1.ConvService"), timeout=PATIENCE).status == response.SERVING
