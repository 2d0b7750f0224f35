"""Sending the alerts on, at least once: the place in the topic is stored only after delivery."""

import hashlib
import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress
from threading import Event
from urllib.parse import quote

import msgspec

from stream.checkpoint.store import Store
from stream.errors import SettingsError, StateError
from stream.kafka.client import Client, Offsets
from stream.kafka.topics import OwnTopics
from stream.settings import Settings
from stream.settings.values import start_mark
from stream.triage.alertmanager import Alertmanager, Firing
from stream.triage.desk import Desk
from stream.triage.index import decode
from stream.triage.receiver import Receiver, UndeliveredError
from stream.triage.tail import Patience, Tail

_log = logging.getLogger(__name__)
_LOOK_EVERY_S, _SAVE_EVERY_S = 0.5, 1


class _Place(msgspec.Struct, kw_only=True):
    started_at: float
    topic_id: str = ""
    offsets: Offsets = {}
    firing: dict[str, Firing] = {}


class _Bookmark(Store):
    """One receiver's place, in ``STATE_DIR/NAME/forwarding/``."""

    def __init__(self, settings: Settings, url: str) -> None:
        super().__init__(settings)
        self._path = f"forwarding/{hashlib.sha256(url.encode()).hexdigest()[:16]}.json"
        self._saved = b""

    def load(self) -> _Place | None:
        try:
            with self._trying("read"), suppress(FileNotFoundError):
                self._saved = self._fs.cat_file(f"{self._root}/{self._path}")
                return msgspec.json.decode(self._saved, type=_Place)
        except msgspec.DecodeError:
            raise StateError(
                f"{self.shown(self._path)} is damaged. Delete it, to send every alert again"
            ) from None
        return None

    def save(self, place: _Place) -> None:
        if (data := msgspec.json.encode(place)) != self._saved:
            with self.writing(self._path) as file:
                file.write(data)
            self._saved = data


def destination(settings: Settings) -> str | None:
    """The URL to post to, if the settings name one."""
    urls = [
        settings.webhook,
        settings.secret_webhook and settings.secret_webhook.get_secret_value(),
        settings.alertmanager and f"{settings.alertmanager.rstrip('/')}/api/v2/alerts",
    ]
    given = [url for url in urls if isinstance(url, str)]
    if len(given) > 1:
        raise SettingsError(
            "give one of --webhook, --secret-webhook-file and --alertmanager. For several "
            "receivers, run `oddedge alerts` once for each"
        )
    return given[0] if given else None


class Forwarder:
    """Making it finds the topic, and shows that its place can be stored."""

    def __init__(self, client: Client, settings: Settings, url: str, stop: Event) -> None:
        self._client, self._settings, self._stop = client, settings, stop
        self._receiver, self._bookmark = Receiver(url, settings, stop), _Bookmark(settings, url)
        topic = OwnTopics.of(settings).alerts.name
        self._place = self._bookmark.load() or _Place(
            started_at=time.time(), offsets=self._start(topic)
        )
        self._tail = Tail(client, topic, self._place.offsets, self._place.topic_id)
        self._bookmark.save(self._place)

    def run(self) -> None:
        """Forward until stopped or, with ``--until-end``, until all so far is delivered."""
        _log.info("Forwarding %s to %s", self._tail.topic, self._receiver.host)
        try:
            with closing(self._tail):
                work = self._to_alertmanager() if self._settings.alertmanager else self._to_webhook
                work()
                if not self._settings.until_end:
                    Patience(self._tail.topic).repeat(work, self._stop, _LOOK_EVERY_S)
        except UndeliveredError:
            if not self._stop.is_set():
                raise

    def _start(self, topic: str) -> Offsets:
        mark, partitions = start_mark(self._settings.from_), self._client.partitions(topic)
        if mark == "first" or not partitions:
            return {}
        end = self._client.offsets(topic, partitions, "end")
        found = self._client.offsets(topic, partitions, mark)
        return {each: end[each] if at < 0 else at for each, at in found.items()}

    def _to_webhook(self) -> None:
        saved_at = time.monotonic()
        try:
            for record in self._tail.read(self._stop):
                if self._stop.is_set():
                    return
                if time.monotonic() - saved_at >= _SAVE_EVERY_S:
                    self._save()
                    saved_at = time.monotonic()
                if alert := decode(record):
                    key = f"{quote(alert.id[:100])}-{alert.sequence}"
                    self._receiver.post(record.value, {"Idempotency-Key": key})
        finally:
            self._save()

    def _to_alertmanager(self) -> Callable[[], None]:
        desk, place = Desk(self._client, self._settings), self._place
        target = Alertmanager(self._settings, self._receiver, desk.verdicts, place.firing)

        def work() -> None:
            try:
                desk.read_feedback()
                for record in self._tail.read(self._stop):
                    if alert := decode(record):
                        target.take(alert, record.at, is_history=record.at < place.started_at)
            finally:  # what is open goes on firing while Kafka is away
                if target.send() or self._tail.positions != place.offsets:
                    self._save()

        return work

    def _save(self) -> None:
        self._place.topic_id, self._place.offsets = self._tail.topic_id, dict(self._tail.positions)
        self._bookmark.save(self._place)
