"""Computes a program's outputs in the service, on its CPU, emulator or GPU."""

from collections.abc import Iterator

import numpy

from tctune import v1
from tctune.dtypes import DTYPES, HostArray
from tctune.errors import ServiceError
from tctune.service import Service

_CHUNK_BYTES = 1 << 20


def _bytes_of(array: HostArray) -> HostArray:
    return array.reshape(-1).view(numpy.uint8)


def run(service: Service, header: "v1.RunRequest", values: list[HostArray]) -> list[HostArray]:
    """`header` describes the inputs, and `values` holds them."""
    answer, tensors = ask(service, header, values)
    return [tensors[output.name] for output in answer.outputs]


def ask(
    service: Service, header: "v1.RunRequest", values: list[HostArray]
) -> tuple["v1.RunResponse", dict[str, HostArray]]:
    """The same with all of the answer, and its intermediates and outputs by name."""

    def requests() -> "Iterator[v1.RunStreamRequest]":
        yield v1.RunStreamRequest(header=header)
        for tensor, array in zip(header.inputs, values, strict=True):
            for start in range(0, array.nbytes, _CHUNK_BYTES):
                data = _bytes_of(array)[start : start + _CHUNK_BYTES].tobytes()
                yield v1.RunStreamRequest(chunk=v1.TensorChunk(name=tensor.name, data=data))

    answer = None
    results: dict[str, HostArray] = {}
    unfilled: dict[str, HostArray] = {}
    for part in service.stream("RunStream", requests, v1.RunStreamResponse):
        if part.HasField("header"):
            answer = part.header
            for each in (*answer.intermediates, *answer.outputs):
                results[each.name] = numpy.empty(tuple(each.shape), DTYPES[each.dtype].storage)
                unfilled[each.name] = _bytes_of(results[each.name])
        elif part.HasField("chunk"):
            name, data = part.chunk.name, numpy.frombuffer(part.chunk.data, numpy.uint8)
            unfilled[name][: data.size] = data
            unfilled[name] = unfilled[name][data.size :]
    if answer is None:
        raise ServiceError("the service sent no answer")
    if short := [name for name, rest in unfilled.items() if rest.size]:
        raise ServiceError(f"the service sent only a part of {', '.join(short)}")
    return answer, results
