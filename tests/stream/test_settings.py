import re

import pytest

from stream.errors import SettingsError
from stream.settings import Settings
from stream.settings.sources import load
from tests.support import reference


def test_a_flag_beats_a_variable_and_that_beats_the_file(tmp_path):
    config = tmp_path / "oddedge.toml"
    config.write_text('src = "file"\ndst = "file"\ntime = "file"\nattrs = ["a"]\nmax-age = 99')
    environment = {"ODDEDGE_SRC": "env", "ODDEDGE_DST": "env", "ODDEDGE_SCORES": "true"}
    settings = load({"src": "flag"}, environment | {"ODDEDGE_CONFIG": str(config)}, None)
    assert (settings.src, settings.dst, settings.time) == ("flag", "env", "file")
    assert (settings.attrs, settings.max_age, settings.scores) == (("a",), "99", True)


@pytest.mark.parametrize(
    ("flags", "environment", "message"),
    [
        ({}, {"ODDEDGE_DETECTR": "x"}, "unknown setting ODDEDGE_DETECTR; did you mean detector?"),
        ({"detector": "x"}, {}, "--detector is 'x': expected one of"),
        ({}, {"ODDEDGE_SEED": "many"}, "ODDEDGE_SEED is 'many': input should be a valid integer"),
        ({"bootstrap": "a:1,b"}, {}, "--bootstrap is 'a:1,b': expected host:port"),
        ({"name": "a b"}, {}, "--name is 'a b': expected up to 249 letters"),
        ({"snapshot_s": "nan"}, {}, "--snapshot-s is 'nan': input should be a finite number"),
        ({}, {"ODDEDGE_FROM": "soon"}, "ODDEDGE_FROM is 'soon': expected earliest, latest,"),
        ({"max_age": "3 moons"}, {}, "--max-age is '3 moons': expected a number and its unit"),
        ({}, {"ODDEDGE_CONFIG": "none.toml"}, "cannot read the config file none.toml"),
    ],
)
def test_a_wrong_setting_is_named_with_its_source(flags, environment, message):
    with pytest.raises(SettingsError, match=re.escape(message)):
        load(flags, environment, None)


def test_the_variables_that_kubernetes_adds_are_not_settings():
    names = ["PORT", "SERVICE_HOST", "SERVICE_PORT_HTTP", "PORT_9464_TCP_ADDR", "METRICS_PORT"]
    assert load({}, {f"ODDEDGE_{name}": "x" for name in names}, None) == Settings()


def test_the_reference_gives_every_setting():
    assert reference.PAGE.read_text() == reference.page(), "run python -m tests.support.reference"
