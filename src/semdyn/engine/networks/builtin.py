"""The built-in modules, by the name that `network.module` takes."""

from semdyn.usercode import InstalledFunction

# Raise a module's version when its results change. That gives its points other ids.
MODULES: dict[str, InstalledFunction] = {}
