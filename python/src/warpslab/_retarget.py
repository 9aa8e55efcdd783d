"""A linked module reports the lowest architecture among its parts, which must not be ours."""

import re

_HEADER = re.compile(rb"^\.version (\d+)\.(\d+).*\n\.target sm_(\d+).*$", re.MULTILINE)


def retargeted(ptx: bytes, like: bytes) -> bytes:
    """The PTX with the other's architecture, if that is newer, and a version that has it."""
    own, other = _HEADER.search(ptx), _HEADER.search(like)
    if not own or not other or int(other[3]) <= int(own[3]):
        return ptx
    version = max((int(header[1]), int(header[2])) for header in (own, other))
    return _HEADER.sub(b".version %d.%d\n.target sm_%s" % (*version, other[3]), ptx, count=1)
