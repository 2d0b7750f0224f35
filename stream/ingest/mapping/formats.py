"""The formats that need no settings, and the names that people commonly give to fields."""

from dataclasses import dataclass

from stream.settings.events import FormatName


@dataclass(frozen=True, slots=True, kw_only=True)
class Format:
    """A tool's records, known by having its ends, its time and its ``signs``.

    Attributes
    ----------
    other_signs
        Fields by which its records with neither end are known.
    where
        Tests that its edges pass. Each applies only if the records have its field.
    nulls
        What it writes for a missing value.
    mixed
        Whether it also writes records with neither end, such as statistics, which are skipped.
    comments
        Matches a line of its files that is no record.
    """

    name: FormatName
    title: str
    src: str
    dst: str
    time: str
    signs: tuple[str, ...] = ()
    other_signs: tuple[str, ...] = ()
    id: str | None = None
    attrs: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
    nulls: tuple[str, ...] = ()
    mixed: bool = False
    comments: str | None = None

    @property
    def marks(self) -> tuple[str, ...]:
        """The fields by which it is known."""
        return self.src, self.dst, self.time, *self.signs


ZEEK = Format(
    name="zeek",
    title="a Zeek log",
    src="id.orig_h",
    dst="id.resp_h",
    time="ts",
    other_signs=("_path", "ts"),
    id="uid",
    attrs=("id.resp_p", "proto", "service", "conn_state", "orig_bytes", "resp_bytes"),
    where=("_path=conn",),  # the other logs tell of the same connections again
    nulls=("-", "(empty)"),
    mixed=True,
    comments="#",
)
AWS = Format(
    name="aws-vpc",
    title="an AWS VPC flow log",
    src="srcaddr",
    dst="dstaddr",
    time="start",
    attrs=("dstport", "protocol", "bytes", "action"),
    nulls=("-",),
    mixed=True,
)
AWS_COLUMNS = (
    "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes "
    "start end action log-status"
)
"""The fields of a version 2 record, which CloudWatch exports with no header."""

FORMATS = (
    ZEEK,
    AWS,
    Format(
        name="suricata",
        title="Suricata's EVE",
        src="src_ip",
        dst="dest_ip",
        time="timestamp",
        signs=("event_type",),
        other_signs=("event_type", "stats.uptime"),
        id="flow_id",
        attrs=("event_type", "dest_port", "proto", "flow.bytes_toserver", "flow.bytes_toclient"),
        mixed=True,
    ),
    Format(
        name="argus",
        title="Argus flows",
        src="SrcAddr",
        dst="DstAddr",
        time="StartTime",
        attrs=("Dport", "Proto", "State", "TotBytes"),
        where=("Proto!=man",),
    ),
    Format(
        name="nfdump",
        title="nfdump flows",
        src="sa",
        dst="da",
        time="ts",
        attrs=("dp", "pr", "flg", "ibyt"),
        comments=r"Summary$|flows,bytes,|\d+(,\d+){5}$|No matching flows",
    ),
    Format(
        name="nfdump",
        title="nfdump flows",
        src="srcAddr",
        dst="dstAddr",
        time="firstSeen",
        attrs=("dstPort", "proto", "bytes"),
        comments="No matching flows",
    ),
    Format(
        name="cicflowmeter",
        title="CICFlowMeter flows",
        src="Src IP",
        dst="Dst IP",
        time="Timestamp",
        id="Flow ID",
        attrs=(
            "Dst Port",
            "Protocol",
            *("TotLen Fwd Pkts", "Total Length of Fwd Packet"),
            *("TotLen Bwd Pkts", "Total Length of Bwd Packet"),
        ),
    ),
    Format(
        name="cicflowmeter",
        title="CICFlowMeter flows",
        src="Source IP",
        dst="Destination IP",
        time="Timestamp",
        id="Flow ID",
        attrs=(
            "Destination Port",
            "Protocol",
            "Total Length of Fwd Packets",
            "Total Length of Bwd Packets",
        ),
    ),
    Format(
        name="ecs",
        title="Elastic Common Schema",
        src="source.ip",
        dst="destination.ip",
        time="@timestamp",
        id="event.id",
        attrs=("destination.port", "network.transport", "source.bytes", "destination.bytes"),
    ),
)

# Common names, in lower case and with only their letters and digits.
ENDS = (
    *(("src", target) for target in ("dst", "dest", "tgt")),
    *(("source", target) for target in ("target", "destination", "dest")),
    *(("sender", target) for target in ("receiver", "recipient")),
    *(("origin", target) for target in ("destination", "dest")),
    ("orig", "dest"),
    ("from", "to"),
    ("payer", "payee"),
    ("caller", "callee"),
    ("client", "server"),
)
TWO_SORTS = (("user", "item"), ("customer", "merchant"))
"""Ends whose ids are counted apart, so that customer 42 is not merchant 42."""

END_SUFFIXES = ("", "id", "ip", "addr", "address", "host", "node", "nodeid", "account", "user")
TIMES = (
    ("time",),
    ("timestamp", "ts", "datetime", "eventtime", "eventtimestamp", "unixtime", "unixts", "epoch"),
    ("timestampms", "timems", "tsms", "t", "createdat", "starttime", "start", "date"),
)
"""A name in an earlier row wins."""
