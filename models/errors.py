"""What can be wrong with a model or with the runtime under it. Messages are for the administrator."""


class ModelError(Exception):
    """Shown to the user as it stands, without a traceback."""


class RuntimeUnavailableError(ModelError):
    """This machine lacks the runtime's library or its hardware."""


class DeviceMemoryError(ModelError):
    """The GPU ran out of memory; another runtime may still do the work."""
