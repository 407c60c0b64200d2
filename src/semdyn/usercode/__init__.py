"""Users' own functions, which a sweep names as `file.py:name`.

Planning freezes a function: it copies the file's source, and that of every module of the user's own
that it imports. The copy is hashed into the point's id and stored with the plan, so a job runs the
code as it was planned, whatever has been edited since.

`function` and `bound` are what the rest of semdyn calls. `freezing` makes the copy, with the help
of `finding`, and `loading` runs it. `data_files` records the files that it reads.
"""

from semdyn.usercode.bound import BoundFunction
from semdyn.usercode.function import (
    Function,
    InstalledFunction,
    StoredFunction,
    UserFunction,
    names_function,
)
from semdyn.usercode.loading import PLACES, forget_code, place_of, quote_of, quote_of_return

__all__ = [
    "PLACES",
    "BoundFunction",
    "Function",
    "InstalledFunction",
    "StoredFunction",
    "UserFunction",
    "forget_code",
    "names_function",
    "place_of",
    "quote_of",
    "quote_of_return",
]
