"""``python -m stream.demo.samples KIND``: the manual's generated data, on standard output."""

import sys
from argparse import ArgumentParser
from collections.abc import Callable

import numpy as np
import polars as pl

from stream.demo.traffic import Network

_START_S = 1_767_225_600  # the first moment of 2026
_HOUR_S, _DAY_S = 3600, 86_400
_CONTACTS, _PAYMENTS = 8000, 4000
_CUSTOMERS, _MERCHANTS, _USUAL_MERCHANTS = 150, 60, 4
_SEASON_DAYS, _SEASON_PAYMENTS, _SPREES, _SPREE_PAYMENTS = 240, 12_000, 40, 8
_WRITTEN = pl.from_epoch(pl.col("time").cast(int)).dt.strftime("%FT%TZ")


def events() -> str:
    """An hour of contacts between hosts, as CSV. Near the end, one scans the others."""
    return _contacts().write_csv(float_precision=3)


def flows() -> str:
    """The same contacts, as Zeek's conn.log in JSON."""
    contacts, rng = _contacts(), np.random.default_rng(0)
    is_scan = ~pl.col("dst").str.starts_with("10.0.0.")
    usual_port = pl.col("dst").str.split(".").list.last().cast(int) % 4
    usual_port = usual_port.replace_strict({0: 443, 1: 80, 2: 5432, 3: 993})

    def size(mean: float) -> pl.Expr:
        usual = pl.Series(rng.lognormal(mean, 0.7, len(contacts))).cast(int)
        return pl.when(is_scan).then(0).otherwise(usual)

    columns: dict[str, pl.Expr | pl.Series] = {
        "ts": pl.col("time").round(3),
        "uid": pl.format("C{}", pl.int_range(len(contacts)) + 10_000),
        "id.orig_h": pl.col("src"),
        "id.orig_p": pl.Series(rng.integers(32_768, 61_000, len(contacts))),
        "id.resp_h": pl.col("dst"),
        "id.resp_p": pl.when(is_scan).then(445).otherwise(usual_port),
        "proto": pl.lit("tcp"),
        "orig_bytes": size(6),
        "resp_bytes": size(8),
        "conn_state": pl.when(is_scan).then(pl.lit("REJ")).otherwise(pl.lit("SF")),
    }
    return contacts.select(**columns).write_ndjson()


def history() -> str:
    """A week of ordinary card payments, as CSV."""
    return _as_csv(_payments(_PAYMENTS, 0, 7), "h")


def payments() -> str:
    """The next day's. At noon, one new device pays from 30 accounts to a merchant."""
    day = _payments(_PAYMENTS // 7, 7, 1)
    stolen = pl.DataFrame(
        {
            "time": _START_S + 7.5 * _DAY_S + 20.0 * np.arange(30),
            "account": 5 * np.arange(30),
            "merchant": _MERCHANTS - 1,
            "device": 999,
            "amount": 480.0,
            "status": "settled",
        }
    )
    return _as_csv(pl.concat([day, stolen], how="vertical_relaxed").sort("time"), "p")


def season() -> str:
    """Eight months of them, with sprees on new devices: some are trips, and some are thefts."""
    return _as_csv(_season(), "s")


def chargebacks() -> str:
    """The season's stolen payments, each of which comes back 30 to 90 days later."""
    stolen = _season().with_row_index().filter("stolen")
    delay_s = _DAY_S * np.random.default_rng(0).uniform(30, 90, len(stolen))
    stolen = stolen.with_columns(pl.col("time") + delay_s).sort("time")
    return stolen.select(payment=pl.format("s{}", "index"), received_at=_WRITTEN).write_csv()


def _season() -> pl.DataFrame:
    """Both kinds go to unfamiliar merchants. A thief takes minutes, and spends more."""
    rng, spree = np.random.default_rng(0), np.arange(_SPREES).repeat(_SPREE_PAYMENTS)
    stolen = spree % 2 == 0
    start_s = _START_S + _DAY_S * rng.uniform(20, _SEASON_DAYS - 2, _SPREES)
    sprees = {
        "time": start_s[spree] + np.where(stolen, 300, 12 * _HOUR_S) * rng.random(len(spree)),
        "account": rng.integers(_CUSTOMERS, size=_SPREES)[spree],
        "merchant": rng.integers(_MERCHANTS, size=len(spree)),
        "device": 1000 + spree,
        "amount": rng.lognormal(np.where(stolen, 4.3, 3), 0.5).round(2),
        "status": "settled",
        "stolen": stolen,
    }
    parts = _payments(_SEASON_PAYMENTS, 0, _SEASON_DAYS), pl.DataFrame(sprees)
    return pl.concat(parts, how="diagonal_relaxed").sort("time")


def _contacts() -> pl.DataFrame:
    network = Network(seed=0)
    parts = network.mix(_CONTACTS - 1000, None, ""), network.mix(1000, network.plant(), "")
    edges = pl.concat(parts).drop("id")
    return edges.with_columns(time=_START_S + np.linspace(0, _HOUR_S, len(edges)))


def _payments(count: int, first_day: int, days: int) -> pl.DataFrame:
    usual = np.random.default_rng(0).integers(_MERCHANTS, size=(_CUSTOMERS, _USUAL_MERCHANTS))
    rng = np.random.default_rng(1 + first_day)
    account = rng.integers(_CUSTOMERS, size=count)
    merchant = usual[account, rng.integers(_USUAL_MERCHANTS, size=count)]
    merchant = np.where(rng.random(count) < 0.05, rng.integers(_MERCHANTS, size=count), merchant)
    columns = {
        "time": _START_S + _DAY_S * np.sort(rng.uniform(first_day, first_day + days, count)),
        "account": account,
        "merchant": merchant,
        "device": np.where(rng.random(count) < 0.3, np.nan, account),
        "amount": rng.lognormal(2.5 + merchant % 3 / 2, 0.5).round(2),
        "status": np.where(rng.random(count) < 0.02, "void", "settled"),
    }
    return pl.DataFrame(columns, nan_to_null=True).cast({"device": int})


def _as_csv(rows: pl.DataFrame, prefix: str) -> str:
    return rows.select(
        pl.format(prefix + "{}", pl.int_range(len(rows))).alias("payment"),
        _WRITTEN.alias("paid_at"),
        *(
            pl.format(f"{name}-{{}}", name).alias(name)
            for name in ("account", "merchant", "device")
        ),
        "amount",
        "status",
    ).write_csv()


if __name__ == "__main__":
    kinds: dict[str, Callable[[], str]] = {
        each.__name__: each for each in (events, flows, history, payments, season, chargebacks)
    }
    parser = ArgumentParser("python -m stream.demo.samples")
    parser.add_argument("kind", choices=kinds)
    sys.stdout.write(kinds[parser.parse_args().kind]())
