"""Job text, from a file or a request, to a document."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from steppe_jobspec.decode.document import Document
from steppe_jobspec.decode.from_json import document_from_json_text
from steppe_jobspec.text.files import STANDARD_INPUT, read_standard_input, read_text
from steppe_jobspec.text.json_text import looks_like_json
from steppe_jobspec.text.places import Text
from steppe_model.errors import InvalidError, quoted
from steppe_model.spec.job import JobSource

_NONE: Mapping[str, str] = MappingProxyType({})


def read_document(
    source: JobSource,
    *,
    base_dir: Path | None = None,
    environ: Mapping[str, str] = _NONE,
    var_files: Sequence[tuple[str, str]] = (),
) -> Document:
    """Reads HCL or JSON. Without `base_dir`, no function can touch this machine's files.

    `var_files` are names with their texts. If there are none, `source.variables` stands for them.
    """
    name = source.filename or "input"
    if not var_files and source.variables:
        var_files = [("variables", source.variables)]
    if source.format == "json":
        if source.variable_flags or var_files:
            raise InvalidError(f"{name}: a JSON job has no variables to set")
        return document_from_json_text(Text(name, source.text))
    if source.format != "hcl2":
        raise InvalidError(f'a job\'s format is "hcl2" or "json", not {quoted(source.format)}')
    from steppe_jobspec.decode.from_hcl import document_from_hcl  # JSON users need not load it

    # A heredoc would keep the CRs of a file saved on Windows, and they break a script.
    files = [(name, source.text), *var_files]
    job, *variables = (Text(file, text.replace("\r\n", "\n")) for file, text in files)
    return document_from_hcl(
        job, base_dir=base_dir, environ=environ, var_files=variables, flags=source.variable_flags
    )


def load_document(
    path: str | Path, *, variables: Mapping[str, str] = _NONE, var_files: Sequence[Path] = ()
) -> Document:
    """Reads a job file, or standard input for "-", without checking whether it can run."""
    return load_with_source(path, variables, var_files)[0]


def load_with_source(
    path: str | Path, variables: Mapping[str, str], var_files: Sequence[Path]
) -> tuple[Document, JobSource]:
    piped = str(path) == "-"
    text = read_standard_input() if piped else read_text(Path(path))
    files = [(str(file), read_text(Path(file))) for file in var_files]
    source = JobSource(
        text=text,
        format="json" if looks_like_json(text) else "hcl2",
        filename=STANDARD_INPUT if piped else str(path),
        variable_flags=dict(variables),
        variables="\n".join(content for _, content in files),
    )
    # As in Nomad, file() starts from the working directory and not from the job file's.
    return read_document(source, base_dir=Path(), environ=os.environ, var_files=files), source
