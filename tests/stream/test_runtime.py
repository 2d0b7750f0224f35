from msgspec.structs import replace

from detectors import Pipeline
from stream.runtime.follow import describe
from tests.support.streams import batch, traffic


def test_an_id_cannot_control_the_terminal():
    alert = Pipeline().process(batch(traffic(incidents=1))).alerts[0]
    line = describe(replace(alert, summary="é\x1b[2J\nx\u202e"))
    assert line.split("\n")[0].endswith(f"{alert.id}  é\\x1b[2J\\nx\\u202e")
