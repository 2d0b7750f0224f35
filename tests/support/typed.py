"""Graphs with planted fraud, each of which one mechanism of a typed method is needed to find.

Each gives a window, and which of its first items are odd. The first nodes are users.
"""

import numpy as np

from detectors.graph.batch import type_keys
from detectors.windows.window import Window

USERS = 600
USER = np.arange(USERS)


def window(x, *relations, **given):
    """Users with these features, and pairs that link them to devices and then to cards."""
    sizes = [USERS, *(max(others) + 1 for _, others in relations)]
    starts, kinds = np.cumsum(sizes), np.arange(len(sizes))
    return Window.of(
        np.hstack([[users, others + starts[n]] for n, (users, others) in enumerate(relations)]),
        x=np.pad(np.reshape(x, (USERS, -1)), ((0, sum(sizes[1:])), (0, 0))),
        node_type=np.repeat(kinds, sizes),
        edge_type=np.repeat(kinds[:-1], [len(users) for users, _ in relations]),
        type_keys=type_keys(["user", "device", "card"], 3),
        **given,
    )


def rings(rng, size=8):
    """Users in rings of a size, and whether each one's ring is odd."""
    ring = rng.permutation(USERS) // size
    return ring, ring % 4 == 0


def faint(rng, odd, strength):
    """Two features, of which the first tells a little."""
    return rng.normal(size=(len(odd), 2)) + np.outer(odd, [strength, 0])


def shared_devices(rng):
    """Rings share a device. Cards are shared by chance."""
    ring, odd = rings(rng)
    return window(faint(rng, odd, 0.9), (USER, ring), (USER, rng.integers(75, size=USERS))), odd


def night_shifts(rng):
    """Odd rings are a little more active in the first part of the window."""
    ring, odd = rings(rng)
    time = np.where(odd & (rng.random(USERS) < 0.45), 0.2, 1) * rng.random(USERS)
    order = time.argsort()
    return window(faint(rng, odd, 0), (order, ring[order]), time=time[order]), odd


def campaigns(rng):
    """Edges with texts from many templates. The edges of a spam one have a faint sign."""
    template, odd = rings(rng, 10)
    text = rng.normal(size=(60, 4))[template] + rng.normal(size=(USERS, 4)) / 20
    edge_x = np.column_stack([faint(rng, odd, 1.2)[:, 0], text])
    return window(np.zeros(USERS), rng.integers(200, size=(2, USERS)), edge_x=edge_x), odd


def invitations(rng):
    """Chains of users, each of which is odd as a whole."""
    odd, inviter = USER // 15 % 4 == 0, USER[USER % 15 < 14]
    return Window.of([inviter, inviter + 1], x=faint(rng, odd, 0.6)), odd


def follows(rng):
    """Users follow two others of their own kind."""
    odd = USER % 4 == 0
    src = np.tile(USER, 2)
    dst = rng.integers(USERS // 4, size=len(src)) * 4 + src % 4
    return Window.of([src, dst], x=faint(rng, odd, 0.4)), odd


def contrary_ratings(rng):
    """Odd users rate good items low and bad ones high, so their ratings look usual alone."""
    odd, user = USER % 4 == 0, np.repeat(USER, 4)
    item = rng.integers(60, size=len(user))
    value = 3 + np.where(odd[user], -1, 1) * (item % 2 * 2 - 1) + rng.normal(size=len(user)) / 2
    return window(faint(rng, odd, 0), (user, item), value=value), odd


def communities(rng):
    """Four communities, one of them odd, whose signs are lost among features that are noise."""
    src = np.tile(USER, 4)
    dst = rng.integers(USERS // 4, size=len(src)) * 4 + src % 4
    x = rng.normal(size=(USERS, 32)) + 1.2 * np.eye(32)[USER % 4]
    return Window.of([src, dst], x=x - x.mean(0)), USER % 4 == 0


def two_schemes(rng):
    """A common kind of fraud and a rarer one, which has another sign."""
    common, rare = USER % 20 == 0, USER % 20 == 1
    x = rng.normal(size=(USERS, 2)) / 2 + 3 * np.column_stack([common, rare])
    return window(x, (USER, rng.integers(100, size=USERS))), common | rare


def relays(rng):
    """Each user pays an agent who pays a shop. For odd ones, the amount grows on the way."""
    amounts = rng.normal(size=(2, USERS))
    return Window.of(
        [np.arange(2 * USERS), np.arange(2 * USERS) + USERS],
        x=np.zeros((3 * USERS, 1)),
        edge_x=amounts.reshape(-1, 1),
        node_type=np.arange(3 * USERS) // USERS,
        type_keys=type_keys(["user", "agent", "shop"], 3),
    ), amounts[1] - amounts[0] > 1


def partners(rng):
    """A user is odd if the one other with both their device and their card has a sign."""
    pair, sign = USER // 2, rng.normal(size=USERS)
    device, card = pair // 5, pair % 60
    return window(sign, (USER, device), (USER, card)), sign[USER ^ 1] > 0.7


def camouflage(rng):
    """Odd users and honest ones who look like them. The odd hide their own kind among the best."""
    kind = USER % 4  # odd, looks odd, usual, and of good standing
    looks = np.array([2, 2, 0, -2])[kind] + rng.normal(size=USERS) / 2
    src, turn = np.repeat(USER, 8), np.tile(np.arange(8), USERS)
    other = np.where(kind[src] % 3, 3 - kind[src], turn % 2 * 3)
    dst = rng.integers(USERS // 4, size=len(src)) * 4 + other
    return Window.of([src, dst], x=looks[:, None]), kind == 0
