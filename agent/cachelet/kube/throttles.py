"""A CacheThrottle object of the API, reduced to what we use."""

import math
from dataclasses import dataclass

import msgspec

from cachelet.api.document import from_json
from cachelet.api.resource import CustomResource, ObjectMeta
from cachelet.api.throttle import PLURAL, ThrottleSpec, ThrottleStatus
from cachelet.errors import InputError
from cachelet.kube.api import Json, parse_time, path_of
from cachelet.policy.config import API_VERSION
from cachelet.policy.throttle import Throttle, parse_throttle

COLLECTION = path_of(API_VERSION, PLURAL)


@dataclass(frozen=True)
class CacheThrottle:
    metadata: ObjectMeta
    status: ThrottleStatus
    expires: float  # seconds since the epoch; infinite for never
    throttle: Throttle | None = None  # None if it is invalid, or only a finalizer keeps it
    problem: str = ""


def read_throttle(found: Json) -> CacheThrottle:
    resource = from_json(CustomResource, found)
    metadata, status, expires = resource.metadata, ThrottleStatus(), math.inf
    try:
        status, spec = from_json(ThrottleStatus, resource.status or {}), from_json(ThrottleSpec, resource.spec or {})
        expires = parse_time(spec.expires) if spec.expires else math.inf
        throttle = parse_throttle(metadata.name, metadata.uid, parse_time(metadata.creation_timestamp), spec)
    except (InputError, msgspec.ValidationError, ValueError) as error:
        return CacheThrottle(metadata, status, expires, problem=str(error))
    return CacheThrottle(metadata, status, throttle.expires, None if metadata.deletion_timestamp else throttle)
