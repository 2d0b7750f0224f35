"""A broker that denies by default, with a listener for each way to connect."""

from pathlib import Path

from confluent_kafka import admin
from confluent_kafka.admin import AclBinding, ScramCredentialInfo, ScramMechanism

from tests.support.broker import Broker, free_port
from tests.support.commands import until
from tests.support.credentials import SECRET, Certificates

USERS = "alice", "worker", "publisher", "reader", "inspector", "resetter", "nobody"
_PROTOCOLS = {"TLS": "SSL", "MTLS": "SSL", "SASL": "SASL_SSL", "BARE": "SASL_PLAINTEXT"}
_MODULES = "org.apache.kafka.common.security"


class SecuredBroker(Broker):
    """Whoever gives no name, as on the plain listener, may do anything. ``at`` has addresses."""

    def __init__(self, folder):
        self.certificates = Certificates(folder)
        listeners = {name: (protocol, free_port()) for name, protocol in _PROTOCOLS.items()}
        self.at = {name: f"127.0.0.1:{port}" for name, (_, port) in listeners.items()}
        keystore = Path(folder, "keystore.pem")
        keystore.write_text("".join(Path(each).read_text() for each in self.certificates.server))
        passwords = " ".join(f'user_{user}="{SECRET}"' for user in USERS)
        plain = f"{_MODULES}.plain.PlainLoginModule required {passwords};"
        scram = f"{_MODULES}.scram.ScramLoginModule required;"
        bearer = f"{_MODULES}.oauthbearer.OAuthBearerLoginModule required"
        properties = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "group.min.session.timeout.ms": 100,  # a test may choose not to wait for a dead worker
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificates.ca,
            "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
            "listener.name.mtls.ssl.client.auth": "required",
            "connections.max.reauth.ms": 3_600_000,  # so a session ends when its token does
            "listener.name.sasl.sasl.enabled.mechanisms": (
                "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER"
            ),
            "listener.name.sasl.plain.sasl.jaas.config": plain,
            "listener.name.sasl.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl.scram-sha-512.sasl.jaas.config": scram,
            "listener.name.sasl.oauthbearer.sasl.jaas.config": (
                f'{bearer} unsecuredLoginStringClaim_sub="broker";'
            ),
            "listener.name.bare.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.bare.plain.sasl.jaas.config": plain,
        }
        super().__init__(folder, listeners=listeners, properties=properties, brief=True)

    def start(self):
        super().start()
        self.admin = admin.AdminClient({"bootstrap.servers": self.address, "log_level": 0})
        for mechanism in ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512:
            info = ScramCredentialInfo(mechanism, 4096)
            users = [admin.UserScramCredentialUpsertion(u, info, SECRET.encode()) for u in USERS]
            for answer in self.admin.alter_user_scram_credentials(users).values():
                answer.result()

    def allow(self, user, rights):
        """Grant rights, each an operation, a kind and a name, which is a prefix if it ends in *."""
        for answer in self.admin.create_acls(_bindings(AclBinding, user, rights)).values():
            answer.result()
        until(lambda: all(self._has(user, right) for right in rights))

    def revoke(self, user, right):
        (answer,) = self.admin.delete_acls(
            _bindings(admin.AclBindingFilter, user, [right])
        ).values()
        assert answer.result()
        until(lambda: not self._has(user, right))

    def _has(self, user, right):
        return self.admin.describe_acls(*_bindings(admin.AclBindingFilter, user, [right])).result()


def _bindings(kind_of_binding, user, rights):
    return [
        kind_of_binding(
            kind.upper().replace(" ", "_"),
            name.removesuffix("*"),
            "PREFIXED" if name.endswith("*") else "LITERAL",
            f"User:{user}",
            "*",
            operation.replace("Configs", "_Configs").upper(),
            "ALLOW",
        )
        for operation, kind, name in rights
    ]
