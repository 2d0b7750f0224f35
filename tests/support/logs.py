"""Made-up flows, written as each tool writes its own."""

import gzip
import io

import numpy as np
import polars as pl

START = 1_700_000_000
TOOLS = {"zeek", "zeek-json", "suricata", "argus", "nfdump", "aws-vpc", "cicflowmeter"}


def flows(count, first=0):
    rng = np.random.default_rng(first)
    ends = (rng.zipf(1.3, (2, count)) * 7919 + [[0], [1]]) % 100_000
    host = pl.format("10.{}.{}.{}", *(pl.all() // 256**n % 256 for n in (2, 1, 0)))
    src, dst = (pl.DataFrame({"n": end}).select(host).to_series() for end in ends)
    return pl.DataFrame(
        {
            "src": src,
            "dst": dst,
            "time": START + np.arange(first, first + count, dtype=float),
            "port": rng.choice([22, 53, 80, 443], count),
            "bytes": rng.integers(40, 9000, count),
            "id": pl.Series(rng.integers(10**14, 10**15, count)),
        }
    )


def _clock(layout):
    return pl.from_epoch(pl.col("time").cast(int)).dt.strftime(layout)


def _table(rows, columns, filler):
    """``filler`` is the number of fields that the tool also writes, and no mapping reads."""
    named = {
        name: pl.lit(value[1:]) if isinstance(value, str) and value[0] == "=" else value
        for name, value in columns.items()
    }
    named |= {f"other{n}": pl.col("bytes") // (n + 1) * 7 for n in range(filler)}
    return rows.select(**named)


def _csv(rows, columns, filler=0, **options):
    return _table(rows, columns, filler).write_csv(**options).encode()


def _json(rows, columns, filler=0):
    return _table(rows, columns, filler).write_ndjson().encode()


def _parquet(rows):
    rows.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


_PLAIN = {"src": "src", "dst": "dst", "time": "time"}
_ZEEK = {"ts": "time", "uid": pl.format("C{}", "id"), "id.orig_h": "src", "id.orig_p": "bytes"}
_ZEEK |= {"id.resp_h": "dst", "id.resp_p": "port", "proto": "=tcp", "service": "=-"}
_ZEEK |= {"orig_bytes": "bytes", "resp_bytes": "bytes", "conn_state": "=SF"}
_SURICATA = {"timestamp": _clock("%Y-%m-%dT%H:%M:%S.000000+0000"), "flow_id": "id"}
_SURICATA |= {"event_type": "=flow", "src_ip": "src", "dest_ip": "dst", "dest_port": "port"}
_SURICATA |= {"proto": "=TCP", "flow": pl.struct(bytes_toserver="bytes", bytes_toclient="bytes")}
_ARGUS = {"StartTime": _clock("%Y/%m/%d %H:%M:%S.000000"), "Proto": "=tcp", "SrcAddr": "src"}
_ARGUS |= {"Dir": "=   ->", "DstAddr": "dst", "Dport": "port", "State": "=CON", "TotBytes": "bytes"}
_NFDUMP = {"ts": _clock("%Y-%m-%d %H:%M:%S"), "sa": "src", "da": "dst", "dp": "port", "pr": "=TCP"}
_NFDUMP |= {"flg": "=......S.", "ibyt": "bytes"}
_AWS = {"version": "=2", "account-id": "=123456789012", "interface-id": "=eni-0a1b2c3d"}
_AWS |= {"srcaddr": "src", "dstaddr": "dst", "srcport": "bytes", "dstport": "port"}
_AWS |= {"protocol": "=6", "packets": "=3", "bytes": "bytes", "start": pl.col("time").cast(int)}
_AWS |= {"end": pl.col("time").cast(int), "action": "=ACCEPT", "log-status": "=OK"}
_CIC = {"Flow ID": pl.format("{}-{}-{}", "src", "dst", "port"), " Src IP": "src", "Dst IP": "dst"}
_CIC |= {"Dst Port": "port", "Protocol": "=6", "Timestamp": _clock("%d/%m/%Y %I:%M:%S %p")}
_CIC |= {"TotLen Fwd Pkts": "bytes", "TotLen Bwd Pkts": "bytes"}
_ECS = {"@timestamp": _clock("%Y-%m-%dT%H:%M:%SZ"), "source": pl.struct(ip="src", bytes="bytes")}
_ECS |= {"destination": pl.struct(ip="dst", port="port")}
_LIST = {"src": "src", "dst": "dst", "weight": "=1", "time": pl.col("time").cast(int)}
_BARE = {"separator": " ", "include_header": False}

WRITERS = {
    "parquet": _parquet,
    "csv": lambda rows: _csv(rows, _PLAIN),
    "csv-quoted": lambda rows: _csv(rows, _PLAIN, 3, quote_style="always"),
    "csv-gzip": lambda rows: gzip.compress(_csv(rows, _PLAIN), 1),
    "json-lines": lambda rows: _json(rows, _PLAIN),
    "snap": lambda rows: _csv(rows, {name: _LIST[name] for name in _PLAIN}, **_BARE),
    "konect": lambda rows: b"% asym positive\n% 1 2 3\n" + _csv(rows, _LIST, **_BARE),
    "zeek": lambda rows: (
        b"#separator \\x09\n#path\tconn\n#fields\t"
        + _csv(rows, _ZEEK, 9, separator="\t")
        + b"#close\t2023-11-15-00-00-00\n"
    ),
    "zeek-json": lambda rows: _json(rows, _ZEEK, 9),
    "suricata": lambda rows: (
        b'{"timestamp":"2023-11-14T22:13:20+0000","event_type":"stats","stats":{"uptime":1}}\n'
        + _json(rows, _SURICATA, 25)
    ),
    "argus": lambda rows: _csv(rows, _ARGUS, 8),
    "nfdump": lambda rows: (
        _csv(rows, _NFDUMP, 41) + b"Summary\nflows,bytes,packets,a,b,c\n1,2,3,4,5,6\n"
    ),
    "aws-vpc": lambda rows: (
        _csv(rows, _AWS, separator=" ") + b"2 123456789012 eni-1 - - - - - - - 1 2 - NODATA\n"
    ),
    "cicflowmeter": lambda rows: _csv(rows, _CIC, 76),
    "ecs": lambda rows: _json(rows, _ECS),
}
