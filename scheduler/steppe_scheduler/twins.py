"""Nodes that do not exist, modelled on one that does."""

from msgspec.structs import replace

from steppe_model.node import NodeFacts


def twin(facts: NodeFacts, number: int) -> NodeFacts:
    """A job that is pinned to the model by something unique must not fit its twins."""
    suffix = f"-new-{number}"

    def apart(values: dict[str, str]) -> dict[str, str]:
        return {k: v + suffix if k.startswith("unique.") else v for k, v in values.items()}

    return replace(
        facts, name=facts.name + suffix, attributes=apart(facts.attributes), meta=apart(facts.meta)
    )
