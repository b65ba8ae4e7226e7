"""Tasks as containers, through the Docker Engine API."""

from steppe_client.drivers.docker.driver import DockerDriver

__all__ = ["DockerDriver"]
