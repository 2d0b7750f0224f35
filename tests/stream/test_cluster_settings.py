"""Logins, client properties and `check`, where no secured broker is needed."""

import pytest

from stream.check.probes import findings
from stream.errors import SettingsError
from stream.runtime.setup import open_client
from stream.settings import Settings
from stream.settings.sources import load
from tests.support.cluster import EVENT
from tests.support.credentials import SECRET

SCRAM = {"sasl": "scram-sha-512", "sasl_username": "me"}


def test_a_secret_comes_from_a_file_and_is_not_shown(tmp_path):
    (file := tmp_path / "password").write_text(f"{SECRET}\r\n")
    variables = {"ODDEDGE_CLIENT_PROPERTIES": f"ssl.keystore.password={SECRET},client.rack=a,b"}
    settings = load(SCRAM | {"sasl_password_file": str(file)}, variables, None)
    assert (settings.sasl_password.get_secret_value(), settings.tls) == (SECRET, True)
    assert settings.client_properties == {"ssl.keystore.password": SECRET, "client.rack": "a,b"}
    assert SECRET not in repr(settings)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (SCRAM, "needs --sasl-username and --sasl-password-file"),
        (SCRAM | {"sasl_password_file": SECRET}, "cannot read the file that --sasl-password-file"),
        ({"sasl_password": SECRET}, "need --sasl PLAIN"),
        ({"bootstrap": f"me:{SECRET}@kafka:9092"}, "takes only host:port"),
        ({"sasl": "OAUTHBEARER"}, "goes with --oauth-url or --oauth-token-file"),
        ({"tls_key": SECRET}, "cannot read the file that --tls-key names"),
        ({"client_properties": SECRET}, "expected name=value"),
        ({"client_properties": "enable_auto_commit=true"}, "the guarantees rest on it"),
        ({"client_properties": f"no.such.secret={SECRET}"}, "refuses --client-properties.*no.such"),
    ],
)
def test_a_wrong_setting_is_named_and_no_secret_is_quoted(client_name, flags, said):
    with pytest.raises(SettingsError, match=said) as caught:
        open_client(load(flags | {"client": client_name}, {}, None))
    assert SECRET not in str(caught.value)


def test_check_leaves_no_trace_and_finds_what_is_missing(kafka, client_name, tmp_path):
    kafka.create()
    kafka.send([EVENT])
    given = {"bootstrap": kafka.bootstrap, "client": client_name, "name": kafka.name}

    def failed(**more):
        return [each.subject for each in findings(Settings(**given, **more)) if each.status != "ok"]

    assert failed(input=kafka.input, state_dir=str(tmp_path)) == []
    topics = [name for name in kafka.admin.list_topics(timeout=30).topics if kafka.name in name]
    assert (topics, kafka.committed(), list(tmp_path.iterdir())) == ([kafka.input], {}, [])
    (file := tmp_path / "file").touch()
    missing = f"{kafka.name}-missing"
    assert {f"input {missing}", "state store"} <= set(failed(input=missing, state_dir=str(file)))
