"""Every hook. `prestart` and `recover` run in this order, and `stop` in the reverse."""

from steppe_client.hooks.artifacts.hook import ArtifactsHook
from steppe_client.hooks.directories import AllocationDirectoryHook, TaskDirectoryHook
from steppe_client.hooks.driver_release import DriverReleaseHook
from steppe_client.hooks.gang import HostFileHook
from steppe_client.hooks.inputs import InputsHook, UploadHook
from steppe_client.hooks.interface import AllocationHook, TaskHook
from steppe_client.hooks.secrets import SecretsMountHook, SecretsRefillHook
from steppe_client.hooks.templates.hook import TemplatesHook
from steppe_client.hooks.volumes import VolumesHook

ALLOCATION_HOOKS: tuple[AllocationHook, ...] = (
    AllocationDirectoryHook(),
    SecretsMountHook(),
    DriverReleaseHook(),
)
TASK_HOOKS: tuple[type[TaskHook], ...] = (
    SecretsRefillHook,
    TaskDirectoryHook,
    HostFileHook,
    InputsHook,
    UploadHook,
    ArtifactsHook,
    TemplatesHook,  # after artifacts, which may bring a template's source
    VolumesHook,
)
