"""Ids replaced by a keyed hash, so that nothing stored or published names anyone."""

from functools import partial
from hashlib import blake2b

import polars as pl
from pydantic import SecretStr

_PREFIX, _DIGEST_BYTES = "anon-", 12


def pseudonyms(ids: pl.Series, key: SecretStr) -> pl.Series:
    """Each id's keyed BLAKE2b, in hexadecimal.

    A missing id stays missing, and a pseudonym stays as it is, so that `publish` and `run` can
    share their settings.

    Examples
    --------
    >>> key = SecretStr("an example, and no secret")
    >>> pseudonyms(pl.Series([42]), key)[0] == pseudonyms(pl.Series(["42"]), key)[0]
    True
    """
    text = ids.cast(pl.String).replace("", None)
    distinct = text.drop_nulls().unique()
    distinct = distinct.filter(
        ~distinct.str.contains(rf"^{_PREFIX}[0-9a-f]{{{2 * _DIGEST_BYTES}}}$")
    )
    # BLAKE2b takes a key of up to 64 bytes, and its own digest is that long.
    keyed = partial(
        blake2b, key=blake2b(key.get_secret_value().encode()).digest(), digest_size=_DIGEST_BYTES
    )
    hashes = map(blake2b.hexdigest, map(keyed, distinct.cast(pl.Binary).to_list()))
    hashed = _PREFIX + pl.Series(list(hashes), dtype=pl.String)
    return text.replace(distinct, hashed)


def fingerprint(key: SecretStr) -> str:
    """Tells one key from another, and gives neither away."""
    return str(pseudonyms(pl.Series(["\0the key itself"]), key)[0][-8:])
