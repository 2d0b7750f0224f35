"""Settings that say how to reach a schema registry."""

from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, model_validator

from stream.settings.cluster import require_url, uses_oauth
from stream.settings.values import Group


class RegistrySettings(Group):
    """Every command that reads the input topics takes all of these."""

    registry_url: str | None = Field(
        default=None,
        repr=False,
        description="The schema registry, for records in Avro, Protobuf or JSON Schema",
    )
    registry_username: str | None = Field(default=None, description="The user or API key there")
    registry_password: SecretStr | None = Field(default=None, description="That user's password")
    registry_oauth_url: str | None = Field(
        default=None, repr=False, description="Or the endpoint that gives bearer tokens for it"
    )
    registry_oauth_client_id: str | None = Field(default=None, description="The client's id there")
    registry_oauth_client_secret: SecretStr | None = Field(
        default=None, description="The client's secret"
    )
    registry_oauth_scope: str | None = Field(default=None, description="The scope to ask for")
    registry_oauth_token_file: str | None = Field(
        default=None, description="Or a file that holds a bearer token. It is read for each request"
    )
    registry_tls_ca: str | None = Field(
        default=None, description="A PEM file of the authorities to trust, if not the system's"
    )
    registry_tls_cert: str | None = Field(
        default=None, description="A PEM certificate, for mutual TLS with the registry"
    )
    registry_tls_key: str | None = Field(
        default=None, description="Its PEM key, if that is in another file"
    )
    registry_tls_key_password: SecretStr | None = Field(
        default=None, description="That key's password"
    )

    @model_validator(mode="after")
    def _require_whole_registry_login(self) -> Self:
        if not self.registry_url:
            if any(getattr(self, name) for name in RegistrySettings.model_fields):
                raise ValueError("the other --registry settings need --registry-url")
            return self
        require_url(self.registry_url, "--registry-url")
        parts = urlsplit(self.registry_url)
        if "@" in parts.netloc or "?" in self.registry_url:
            raise ValueError(
                "--registry-url takes no login and no query. Give a login in --registry-username "
                "and --registry-password-file"
            )
        if bool(self.registry_username) != bool(self.registry_password):
            raise ValueError("--registry-username goes with --registry-password-file")
        if uses_oauth(self, "registry_oauth") and self.registry_username:
            raise ValueError("give the registry either a password or a token, not both")
        if self.registry_tls_cert and parts.scheme != "https":
            raise ValueError("--registry-tls-cert needs a --registry-url that begins with https://")
        return self
