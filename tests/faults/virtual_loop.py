"""An asyncio loop on a fake clock, whose processes can be frozen between any two callbacks."""

import asyncio
import contextvars
import heapq
import itertools

MAX_CALLBACKS_AT_ONE_INSTANT = 500_000

_process = contextvars.ContextVar("process", default=None)


class Process:
    """Everything started through `spawn` or `call`, and everything that those start."""

    def __init__(self):
        self.loop = asyncio.get_running_loop()
        self.loop.processes.append(self)
        self.alive, self.frozen, self.held = True, False, []
        self.context = contextvars.copy_context()
        self.context.run(_process.set, self)

    def spawn(self, work):
        return self.loop.create_task(work, context=self.context.copy())

    def call(self, callback, *arguments, after=0.0):
        self.loop.call_later(after, callback, *arguments, context=self.context)

    def freeze(self):
        self.frozen = True

    def thaw(self):
        if self.alive:
            self.release()

    def release(self):
        self.frozen = False
        self.loop._ready.extend(self.held)
        self.held = []

    def kill(self):
        """As SIGKILL: no `finally` block runs."""
        self.alive, self.frozen = False, True


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self.now = 0.0
        self.processes = []
        self.errors = []  # from callbacks and tasks that nobody waited for
        self._unwinding = False
        self._tasks = {}
        self._timers = []
        self._order = itertools.count()
        self._callbacks_now = 0
        self.set_exception_handler(lambda _, context: self.errors.append(context))

    def time(self):
        return self.now

    def call_at(self, when, callback, *arguments, context=None):
        timer = asyncio.TimerHandle(when, callback, arguments, self, context)
        heapq.heappush(self._timers, (when, next(self._order), timer))
        return timer

    def create_task(self, work, **options):
        # Held here so that the collector never runs a killed task's `finally` at a random time.
        task = super().create_task(work, **options)
        self._tasks[task] = None
        task.add_done_callback(self._tasks.pop, context=contextvars.Context())
        return task

    def _write_to_self(self):
        pass

    def _timer_handle_cancelled(self, handle):
        pass

    def _run_once(self):
        if self.errors and not self._unwinding:
            raise AssertionError(self.errors[0]["message"]) from self.errors[0].get("exception")
        ready, timers = self._ready, self._timers
        if not ready:
            assert timers, "every task waits for something that cannot happen"
            if timers[0][0] > self.now:
                self.now, self._callbacks_now = timers[0][0], 0
        while timers and timers[0][0] <= self.now:
            ready.append(heapq.heappop(timers)[2])
        self._callbacks_now += len(ready)
        assert self._callbacks_now < MAX_CALLBACKS_AT_ONE_INSTANT, "the loop spins"
        for _ in range(len(ready)):
            handle = ready.popleft()
            if not handle._cancelled:
                process = handle._context.get(_process)
                if process is not None and process.frozen:
                    process.held.append(handle)
                else:
                    handle._run()

    def unwind(self):
        """Cancel what is left, the killed included. Their disks and links are cut off by now."""
        self._unwinding, self._callbacks_now = True, 0
        for process in self.processes:
            process.alive = False
            process.release()
        for _ in range(20):
            for task in list(self._tasks):
                task.cancel()
            self._timers.clear()
            self.run_until_complete(asyncio.sleep(0))
            if not self._tasks:
                break


def run(work):
    """Run a coroutine in virtual time. An error in a callback fails the run."""
    loop = VirtualLoop()
    try:
        return loop.run_until_complete(work)
    finally:
        loop.unwind()
        loop.close()
