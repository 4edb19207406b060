"""As much of a hub's informers as the scheduling queue reads, in memory."""

from types import SimpleNamespace

from restow.model.binding import DEFAULT_SCHEDULER
from restow.runtime.backoff import Backoff
from restow.scheduler.queue import SchedulingQueue


class FakeInformer:
    def __init__(self):
        self.objects, self._handlers = {}, []

    def __iter__(self):
        return iter(self.objects.values())

    def get(self, key):
        return self.objects.get(key)

    def problem(self, _key):
        return None

    def subscribe(self, handler):
        self._handlers.append(handler)
        for each in self:
            handler(None, each)

    def put(self, new):
        self._change(new.metadata.key, new)

    def delete(self, key):
        self._change(key, None)

    def _change(self, key, new):
        old = self.objects.pop(key, None)
        if new is not None:
            self.objects[key] = new
        for handler in self._handlers if old != new else ():
            handler(old, new)


class FakeHub:
    def __init__(self, runs_to_completion=False):
        self.bindings, self.clusters = FakeInformer(), FakeInformer()
        self.reservations = SimpleNamespace()
        self.interpreter = SimpleNamespace(may_run_to_completion=lambda _: runs_to_completion)
        self.settings_changed = lambda _keys: None

    def on_change(self, handler):
        self.settings_changed = handler

    def scheduling_queue(self, clock):
        return SchedulingQueue(self, DEFAULT_SCHEDULER, Backoff(), clock)
