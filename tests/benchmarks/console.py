"""The console with 10,000 incidents: its answers, its pages, and its cost in throughput.

    python -m tests.benchmarks.console [--incidents N] [--edges N] [--rounds N]

It starts Apache Kafka, or uses TEST_KAFKA_BOOTSTRAP. For throughput, workers drain one backlog in
turn, with and without a client that asks what an open page asks, as often. The first quarter of
the backlog, in which the model is young and the console loads, is not timed.
"""

import argparse
import json
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import median
from threading import Event

import numpy as np
from playwright.sync_api import expect, sync_playwright

from stream.demo.traffic import Network
from stream.runtime.outputs import json_records
from tests.support.broker import serving
from tests.support.cluster import Kafka
from tests.support.commands import get, service, until
from tests.support.streams import START
from tests.support.triage import alert, put

CHUNK, REFRESH_S, TRIES = 50_000, 2, 20
SEVERITIES = ("low", "medium", "high", "critical")


def history(count):
    """Three alerts for each incident. One in ten stays open."""
    for number in range(count):
        name, node = f"{number:016x}", f"172.16.{number // 250}.{number % 250}"
        peers = [f"10.{number % 200}.{peer}.{number % 251}" for peer in range(60)]
        last = "closed" if number % 10 else "updated"
        for sequence, status in enumerate(("opened", "updated", last), 1):
            given = {"status": status, "sequence": sequence, "severity": SEVERITIES[number % 4]}
            yield alert(name, node, edges=60 * sequence, peers=peers, **given)


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def report(what, times):
    print(f"{what:34}{1000 * median(times):8.0f} ms, at worst {1000 * max(times):.0f}", flush=True)


def is_loaded(url):
    return json.loads(get(f"{url}/api/incidents")[1])["status"]["is_loaded"]


def time_answers(running, count):
    url, before = running.url, running.metric("process_resident_memory_bytes")
    load_s = seconds(lambda: until(lambda: is_loaded(url), 600))
    grown = running.metric("process_resident_memory_bytes") - before
    assert json.loads(get(f"{url}/api/incidents")[1])["total"] == count
    print(f"Reading {count:,} incidents took {load_s:.1f} s and {grown / 1e6:.0f} MB")
    for path in (
        "incidents",
        "incidents?q=172.16.3.",
        "incidents?view=unreviewed&page=100",
        f"incident?id={7:016x}",
        "node?id=172.16.0.7",
    ):
        report(path, [seconds(lambda p=path: get(f"{url}/api/{p}")) for _ in range(TRIES)])


def time_pages(url):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()

        def shown(selector):
            page.wait_for_function("css => document.querySelector(css)", arg=selector)

        def open_list():
            page.goto(url)
            shown("a.row")

        def search():
            page.get_by_label("Search by node").fill("172.16.0.70")
            shown(".pager a.link")

        def open_incident():
            page.locator("a.row").dispatch_event("click")
            shown(".subgraph")

        steps = open_list, search, open_incident
        times = [[seconds(step) for step in steps] for _ in range(5)]
        expect(page.locator("h1")).to_contain_text("172.16.0.70")
        for step, column in zip(steps, zip(*times, strict=True), strict=True):
            report(f"In Chromium, {step.__name__.replace('_', ' ')}", column)


def fill(kafka, count):
    """Ordinary traffic, with enough incidents that the list keeps changing."""
    network = Network(0)
    for start in range(0, count, CHUNK):
        edges = network.mix(CHUNK, network.plant(apart=True), "").head(CHUNK).drop("id")
        times = START + (start + np.arange(CHUNK)) / 1000
        kafka.send(json_records(edges.with_columns(time=times)))


def drain(running, count, *, is_open):
    """Edges a second, and edges a second of the worker's CPU."""

    def reach(edges):
        running.until(lambda: running.metric("oddedge_events_total") >= edges)
        names = "oddedge_events_total", "process_cpu_seconds_total"
        return np.array([time.perf_counter(), *map(running.metric, names)])

    def look():
        while is_open and not done.wait(REFRESH_S):
            is_loaded(running.url)

    done = Event()
    with ThreadPoolExecutor() as pool:
        running.until(running.is_ready)
        if is_open:
            until(lambda: is_loaded(running.url), 600)
        looking = pool.submit(look)
        try:
            first = reach(max(count / 4, running.metric("oddedge_events_total") + 1))
            wall_s, edges, cpu_s = reach(count) - first
        finally:
            done.set()
        looking.result()
    return edges / wall_s, edges / cpu_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--incidents", type=int, default=10_000)
    parser.add_argument("--edges", type=int, default=6_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    count = arguments.edges // CHUNK * CHUNK
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(folder) as bootstrap,
        closing(Kafka(bootstrap, "confluent")) as kafka,
    ):
        kafka.create()
        put(kafka, "alerts", *history(arguments.incidents))
        flags = [*kafka.flags, "--input", kafka.input, "--state-dir", folder]
        flags += ["--alerts-topic", f"{kafka.name}.alerts", "--incidents-per-day", 10_000]
        with service(*flags, "--name", kafka.name) as running:
            running.until(running.is_ready)
            time_answers(running, arguments.incidents)
            time_pages(running.url)
        fill(kafka, count)
        rates = {False: [], True: []}
        for turn in range(2 * arguments.rounds):
            is_open = turn % 4 in (1, 2)  # so that a drift in the machine's speed cancels
            with service(*flags, "--name", f"{kafka.name}-{turn}") as running:
                rates[is_open].append(rate := drain(running, count, is_open=is_open))
            state = "open" if is_open else "closed"
            print(f"Console {state:6}{rate[0]:10,.0f} edges/s{rate[1]:10,.0f} a CPU-second")
        wall, cpu = 1 - np.median(rates[True], 0) / np.median(rates[False], 0)
        print(f"An open console costs {wall:.1%} by the clock, and {cpu:.1%} by CPU time")


if __name__ == "__main__":
    main()
