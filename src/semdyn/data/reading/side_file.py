from semdyn.data.reading.options import SideFile

__all__ = ["SideFile"]
