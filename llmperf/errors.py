"""The errors that llmperf raises. Each message names the cause and the next step."""


class LlmperfError(Exception):
    """Base of every error that llmperf raises."""


class SourceError(LlmperfError):
    """The kernel source cannot be read or compiled."""


class LaunchError(LlmperfError):
    """The sizes or arguments of a launch are impossible."""


class DeviceError(LlmperfError):
    """There is no usable OpenCL device, or not the one asked for."""


class DataError(LlmperfError):
    """A plan or data set is missing, damaged or unsuitable."""


class ModelError(LlmperfError):
    """A base model or model folder is missing, damaged or unsuitable."""


class ConfigError(LlmperfError):
    """A setting has a value that cannot work."""


class BaseUnavailable(ModelError):
    """The base language model cannot be had."""

    cause = ""


def first_line(error: BaseException) -> str:
    """The gist of a library's error, short enough to quote in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:300].rstrip(". ") if lines else type(error).__name__
