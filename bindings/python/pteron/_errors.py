"""The exceptions, which carry the library's messages."""


class Error(RuntimeError):
    """Anything that Pteron refuses or fails to do."""


class InvalidError(Error, ValueError):
    """A file, an input or an option is wrong."""


class UnsupportedError(Error, NotImplementedError):
    """It may be right, but it needs something that Pteron lacks."""


class NotFoundError(Error, FileNotFoundError):
    """A file is not there, or a method or tensor in it."""


class ExhaustedError(Error):
    """Memory or the disk is full, or a session has reached one of its limits."""
