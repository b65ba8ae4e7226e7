"""Job files and JSON jobs to records, and back.

Text becomes a document, which has the shape of Nomad's JSON and can hold any job that Nomad
reads. A document becomes a job, unless it is wrong or needs what Steppe lacks.
"""

from steppe_jobspec.conversion import ParsedJob, to_draft, to_job
from steppe_jobspec.document import Document
from steppe_jobspec.from_json import document_from_json
from steppe_jobspec.sources import load_document, load_with_source, read_document
from steppe_jobspec.to_json import job_to_json

__all__ = [
    "Document",
    "ParsedJob",
    "document_from_json",
    "job_to_json",
    "load_document",
    "load_with_source",
    "read_document",
    "to_draft",
    "to_job",
]
