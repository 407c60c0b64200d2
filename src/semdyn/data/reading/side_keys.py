from semdyn.data.reading.options import SideKeys

__all__ = ["SideKeys"]
