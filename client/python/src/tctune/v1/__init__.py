"""Every message and enum value of proto/tctune/v1, made at import from the build's descriptors."""

from importlib import resources
from typing import TYPE_CHECKING

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

if TYPE_CHECKING:
    from tctune.v1.bundle_pb2 import *  # noqa: F403
    from tctune.v1.debugging_pb2 import *  # noqa: F403
    from tctune.v1.gradient_pb2 import *  # noqa: F403
    from tctune.v1.job_pb2 import *  # noqa: F403
    from tctune.v1.options_pb2 import *  # noqa: F403
    from tctune.v1.problem_pb2 import *  # noqa: F403
    from tctune.v1.result_pb2 import *  # noqa: F403
    from tctune.v1.service_pb2 import *  # noqa: F403
    from tctune.v1.target_pb2 import *  # noqa: F403
    from tctune.v1.timing_pb2 import *  # noqa: F403


def _define_names() -> None:
    # A pool of our own, since the program may have stubs of the same files in the default one.
    pool = descriptor_pool.DescriptorPool()
    descriptors = resources.files(__name__).joinpath("descriptors.binpb").read_bytes()
    for source in descriptor_pb2.FileDescriptorSet.FromString(descriptors).file:
        pool.Add(source)
        if source.package != __name__:
            continue
        file = pool.FindFileByName(source.name)
        for name, message in file.message_types_by_name.items():
            globals()[name] = message_factory.GetMessageClass(message)
        for enum in file.enum_types_by_name.values():
            globals().update({value.name: value.number for value in enum.values})


_define_names()
