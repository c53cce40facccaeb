"""The running release. Looking it up takes over a millisecond, and every result object names it."""

from importlib.metadata import version

VERSION = version("jawnode")
