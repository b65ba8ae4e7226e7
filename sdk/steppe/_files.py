"""Reading job files."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

from steppe_model.job import Job


def load_job(
    path: str | PathLike[str],
    *,
    variables: Mapping[str, str] | None = None,
    var_files: Iterable[str | PathLike[str]] = (),
) -> Job:
    """Read an HCL or JSON job file. A mistake raises InvalidError with its file and line."""
    import steppe_jobspec  # most programs and commands read no file

    parsed, _ = steppe_jobspec.load_job(
        Path(path), variables=dict(variables or {}), var_files=[Path(each) for each in var_files]
    )
    return parsed.job
