"""What programs are written against: the Python API, the command and the public protos."""

import dataclasses
import importlib
import inspect
import pkgutil

import typer
from google.protobuf import descriptor_pb2

import rankband_protos.v1
from rankband_ops.cli.app import app

MODULES = ["rankband", "rankband.aio", "rankband_ops.testing"]
REQUIRED = " requires "  # Such a fact may go, but no old function may gain one.


def python_facts():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            yield from facts_of(f"{module.__name__}.{name}", getattr(module, name))


def facts_of(path, thing):
    yield path
    if inspect.isclass(thing):
        yield from (
            f"{path} is a {base.__name__}" for base in thing.__mro__[1:-1] if is_public(base)
        )
        own = [name for name in dir(thing) if not hasattr(Exception, name) and name[0] != "_"]
        if dataclasses.is_dataclass(thing):
            own += [field.name for field in dataclasses.fields(thing) if field.name[0] != "_"]
        for name in own:
            yield from facts_of(f"{path}.{name}", getattr(thing, name, None))
        if thing.__name__ in ("Submit", "Server"):  # The classes that programs construct.
            yield from parameter_facts(path, thing)
    elif inspect.isfunction(thing) or inspect.ismethod(thing):
        if inspect.iscoroutinefunction(thing):
            yield f"{path} is awaited"
        yield from parameter_facts(path, thing)


def is_public(base):
    return base.__name__[0] != "_" and base.__name__ != "Generic"


def parameter_facts(path, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, each in enumerate(parameters):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            continue
        yield f"{path} takes {each.name}"
        if each.kind != each.KEYWORD_ONLY:
            yield f"{path} takes {each.name} at {place}"
        if each.default is each.empty:
            yield f"{path}{REQUIRED}{each.name}"
        elif " at 0x" not in repr(each.default):
            yield f"{path} defaults {each.name} to {each.default!r}"


def command_facts(path="rankband", command=None):
    command = command or typer.main.get_command(app)
    yield path
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        is_argument = each in arguments
        names = [f"argument {arguments.index(each)}"] if is_argument else each.opts
        if not getattr(each, "hidden", False):
            yield from (f"{path} takes {name}" for name in (*names, *each.secondary_opts))
        if each.required:
            yield f"{path}{REQUIRED}{names[0]}"
    for name, inner in getattr(command, "commands", {}).items():
        yield from command_facts(f"{path} {name}", inner)


def public_descriptors():
    files = descriptor_pb2.FileDescriptorSet()
    for module in pkgutil.iter_modules(rankband_protos.v1.__path__, "rankband_protos.v1."):
        if module.name.endswith("_pb2"):
            importlib.import_module(module.name).DESCRIPTOR.CopyToProto(files.file.add())
    return files


def proto_facts(files):
    for file in files.file:
        path = f"{file.name} {file.package}"
        yield from type_facts(path, file.message_type, file.enum_type)
        for service in file.service:
            for rpc in service.method:
                shape = rpc.input_type, rpc.client_streaming, rpc.output_type, rpc.server_streaming
                yield f"{path}.{service.name}.{rpc.name} is {shape}"


def type_facts(path, messages, enums):
    for enum in enums:
        yield from (f"{path}.{enum.name}.{value.name} is {value.number}" for value in enum.value)
    for message in messages:
        inner = f"{path}.{message.name}"
        yield inner
        for field in message.field:
            group = field.HasField("oneof_index") and message.oneof_decl[field.oneof_index].name
            shape = field.number, field.label, field.type, field.type_name, group
            yield f"{inner}.{field.name} is {shape}"
        yield from type_facts(inner, message.nested_type, message.enum_type)


def breaks(released, current):
    """The facts of a release that no longer hold, and what is newly required of its callers."""
    released, current = set(released), set(current)
    lost = {fact for fact in released - current if REQUIRED not in fact}
    newly = {f for f in current - released if REQUIRED in f and f.split(REQUIRED)[0] in released}
    return sorted(lost | newly)
