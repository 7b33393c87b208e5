"""The science of Myotome, usable from Python without the window."""

__version__ = "0.1.0"
