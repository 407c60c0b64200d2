"""The built-in modules, by the name that `network.module` takes."""

from semdyn.usercode import InstalledFunction

# Raise a module's version when its results change. That gives its points other ids.
MODULES: dict[str, InstalledFunction] = {
    "attention": InstalledFunction("semdyn.engine.networks.attention:Attention", version=1),
    "gated": InstalledFunction("semdyn.engine.networks.gated.module:gated", version=1),
    "recurrent": InstalledFunction("semdyn.engine.networks.recurrent:Recurrent", version=1),
    "tied": InstalledFunction("semdyn.engine.networks.tied.module:Tied", version=1),
}
# For those that fill some hooks: their subclass of `ModuleArchitecture`, as `package.module:Name`.
# Its file must not import torch, since planning reads it.
ARCHITECTURES: dict[str, str] = {
    "attention": "semdyn.engine.networks.attention_architecture:AttentionArchitecture",
    "gated": "semdyn.engine.networks.gated.architecture:GatedArchitecture",
    "tied": "semdyn.engine.networks.tied.architecture:TiedArchitecture",
}
