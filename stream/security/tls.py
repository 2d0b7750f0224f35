"""Whom to trust, and the certificate to show."""

import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from stream.errors import SettingsError
from stream.settings import Settings, flag


@dataclass(frozen=True, slots=True)
class Tls:
    """PEM files, and a context made of them. With no ``ca``, the system's authorities count."""

    ca: str | None
    cert: str | None
    key: str | None
    key_password: str | None = field(repr=False)
    context: ssl.SSLContext

    @classmethod
    def of(cls, settings: Settings, prefix: str = "tls", *, verify_host: bool = True) -> Self:
        """Load the files that the settings with a prefix name, so that a wrong one fails now."""
        files = {name: getattr(settings, f"{prefix}_{name}") for name in ("ca", "cert", "key")}
        for name, path in files.items():
            try:
                if path:
                    Path(path).open("rb").close()
            except (OSError, ValueError) as error:
                # The value is not quoted, since it may be a key that was given for its path.
                reason = getattr(error, "strerror", error)
                raise SettingsError(
                    f"cannot read the file that {flag(f'{prefix}_{name}')} names: {reason}"
                ) from None
        ca, cert, key = files.values()
        secret = getattr(settings, f"{prefix}_key_password")
        password = secret.get_secret_value() if secret else None
        context = trusting(ca, flag(f"{prefix}_ca"))
        context.check_hostname = verify_host
        if key and not cert:
            raise SettingsError(f"{flag(f'{prefix}_key')} needs {flag(f'{prefix}_cert')} too")
        try:
            if cert:  # given no password, OpenSSL would ask the terminal for one
                context.load_cert_chain(cert, key, password or "")
        except ssl.SSLError:
            raise SettingsError(
                f"{flag(f'{prefix}_cert')} and {flag(f'{prefix}_key')} are not a PEM certificate "
                f"and its key, or {flag(f'{prefix}_key_password_file')} does not unlock the key"
            ) from None
        return cls(ca, cert, key or cert, password, context)


def trusting(ca: str | None, setting: str) -> ssl.SSLContext:
    """A context that verifies servers by the authorities in a file, or else by the system's."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if ca:
            context.load_verify_locations(ca)
        else:
            context.load_default_certs()
    except ssl.SSLError:
        raise SettingsError(f"{setting} {ca} holds no PEM certificate") from None
    return context
