"""Checks of single numbers and names."""

import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real

from lowdim.errors import InputError, InputTypeError
from lowdim.runtime.threads import MAX_THREADS

MAX_D = 1 << 63
MAX_K = (1 << 31) - 1
MAX_SEED = (1 << 64) - 1


def integer(name: str, value: object, lowest: int = 1, highest: int = MAX_D) -> int:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        raise InputTypeError(f"{name} must be an integer, got {value!r}")
    number = int(value)
    if number < lowest:
        raise InputError(f"{name} must be at least {lowest:,}, got {number}")
    if number > highest:
        raise InputError(f"{name} must be at most {highest:,}, got {number}")
    return number


def _real(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputTypeError(f"{name} must be a number, got {value!r}")
    return float(value)


def fraction(name: str, value: object) -> float:
    number = _real(name, value)
    if not 0 < number < 1:
        raise InputError(f"{name} must be above 0 and below 1 (0.1 is 10%), got {value}")
    return number


def share(name: str, value: object) -> float:
    number = _real(name, value)
    if not 0 < number <= 1:
        raise InputError(f"{name} must be above 0 and at most 1 (0.99 is 99%), got {value}")
    return number


def positive(name: str, value: object) -> float:
    number = _real(name, value)
    if not 0 < number < math.inf:
        raise InputError(f"{name} must be positive and finite, got {value}")
    return number


def choice(name: str, value: object, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        error = InputError if isinstance(value, str) else InputTypeError
        raise error(f"{name} must be one of {', '.join(options)}; got {value!r}")
    return value


def names(name: str, value: Iterable[str], count: int) -> tuple[str, ...]:
    given = tuple(value)
    if isinstance(value, str) or not all(isinstance(each, str) for each in given):
        raise InputTypeError(f"{name} must be a sequence of strings")
    if not len(given) == len(set(given)) == count:
        raise InputError(f"{name} must be {count:,} different names, got {len(set(given)):,}")
    return given


def seed(value: object) -> int:
    return integer("seed", value, 0, MAX_SEED)


def threads(value: object) -> int | None:
    return None if value is None else min(integer("threads", value), MAX_THREADS)
