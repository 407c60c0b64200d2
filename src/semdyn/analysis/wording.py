"""The old place of `printable`."""

from semdyn.wording import printable as printable
