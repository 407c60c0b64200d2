"""Users' own functions. Their source travels with the plan, and is part of a point's id."""

from semdyn.usercode.code import PLACES
from semdyn.usercode.function import UserFunction, names_function
from semdyn.usercode.loading import forget_code, place_of

__all__ = ["PLACES", "UserFunction", "forget_code", "names_function", "place_of"]
