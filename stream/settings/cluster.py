"""Settings that say how to reach Kafka."""

from typing import Literal

from pydantic import Field

from stream.settings.values import Addresses, Group, TopicName


class ClusterSettings(Group):
    """Every command that talks to Kafka takes all of these."""

    bootstrap: Addresses = Field(
        default="127.0.0.1:9092", description="Kafka brokers, as host:port,host:port"
    )
    client: Literal["kafka-python", "confluent"] = Field(
        default="kafka-python",
        description="The Kafka client: kafka-python, or the faster confluent",
    )
    connect_timeout_s: float = Field(
        default=10, gt=0, le=3600, description="How long to wait for an answer from Kafka"
    )
    name: TopicName = Field(
        default="oddedge",
        max_length=200,
        description="Names the consumer group and the output topics",
    )

    @property
    def group_id(self) -> str:
        """The workers' consumer group."""
        return self.name

    def transaction_id(self, slot: int) -> str:
        """The transactional id of a slot's owner."""
        return f"{self.name}.{slot}"
