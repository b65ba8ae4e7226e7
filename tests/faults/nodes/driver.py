"""A driver whose runs outlive the agent, die at a reboot, and misbehave as real ones do."""

import asyncio

from steppe_client.runner.events import Exit
from steppe_model.errors import UnavailableError
from steppe_model.spec.restarts import may_finish
from tests.faults.virtual_loop import Process, now

NOTICE_S = 0.02  # at most, from an exit until a waiting agent hears of it
KILLED = Exit(137, 9)
TERMINATED = Exit(143, 15)


class Run:
    def __init__(self, host, run_id, record, task):
        self.host, self.id, self.task = host, run_id, task
        self.alloc, self.job = record.alloc, record.job.job
        self.group = self.job.group(self.alloc.group)
        self.exit = None
        self.ended_at = None
        self.seen_at = None  # when an agent last heard that it had started
        self.was_signalled = False
        self.succeeded = False  # it came to its own successful end, unasked
        self.ended = asyncio.Event()

    @property
    def alive(self):
        return self.ended_at is None

    def __str__(self):
        return f"{self.alloc.name} {self.alloc.id[:8]}/{self.task.name} on {self.host.name}"


class Driver:
    """One for each boot."""

    def __init__(self, host, runs=()):
        self.host, self.rng, self.truth = host, host.rng, host.truth
        self.runs = {run.id: run for run in runs}  # until they are discarded
        self._process = Process()

    def alive(self):
        return [run for run in self.runs.values() if run.alive]

    async def start(self, run_id, record, task):
        rng, run = self.rng, Run(self.host, run_id, record, task)
        self.truth.start_asked(run)
        await asyncio.sleep(rng.choice((0.005, 0.005, 0.05, 0.6)) * rng.random())
        if self.host.misfortune(0.03):
            raise UnavailableError("the image cannot be pulled")
        self.truth.starting(run)
        self.runs[run_id] = run
        self._write(run, "began")
        if may_finish(run.job, task):
            ending = Exit(1) if self.host.misfortune(0.1) else Exit()
            longest_s = 0.4 if task.lifecycle else rng.choice((0.05, 1.0, 1.0, 4.0))
            self._process.call(self._finish, run, ending, after=longest_s * rng.random())
        await asyncio.sleep(rng.choice((0.005, 0.1)) * rng.random())
        if self.host.misfortune(0.04):
            raise UnavailableError("the driver gave no answer")
        return run

    async def wait(self, run):
        await run.ended.wait()
        await asyncio.sleep(NOTICE_S * self.rng.random())
        if self.host.driver_sees_signals:
            return run.exit._replace(interrupted=run.was_signalled)
        return run.exit

    def interrupt(self, run):
        """It dies of the signal, exits 0 after a checkpoint, or takes no notice."""
        if run.alive:
            self.truth.interrupting(run)
            run.was_signalled = True
            if ending := self.rng.choice((TERMINATED, TERMINATED, Exit(), Exit(), None)):
                after = self.rng.choice((0.01, 0.3, 2.0)) * self.rng.random()
                self._process.call(self.end, run, ending, after=after)

    def kill(self, run):
        if run.alive:
            run.was_signalled = True
            after = self.rng.choice((0.005, 0.005, 0.5)) * self.rng.random()
            self._process.call(self.end, run, KILLED, after=after)

    async def discard(self, run_id):
        if run := self.runs.get(run_id):
            self.kill(run)
            await run.ended.wait()
            await asyncio.sleep(0.002)
            self.runs.pop(run_id, None)

    def _finish(self, run, ending):
        if run.alive and not run.was_signalled:
            run.succeeded = ending.successful
            self.end(run, ending)

    def end(self, run, ending):
        if run.alive:
            if ending != KILLED:
                self._write(run, "ended")
            run.exit, run.ended_at = ending, now()
            run.ended.set()
            self.truth.tell(run, "exits", ending[:2], "by itself" * run.succeeded)

    def _write(self, run, word):
        line = run.alloc.id, f"{run.id[:8]} {word}"
        self.host.disk.append(run.alloc.id, line)
        self.truth.data.wrote(run, line)

    def lose_power(self):
        """Returns the ended runs whose exits the driver had happened to store."""
        self._process.kill()
        kept = [run for run in self.runs.values() if not run.alive and self.rng.random() < 0.5]
        for run in self.runs.values():
            if run.alive:
                run.ended_at = now()
            elif run not in kept:
                self.truth.batch.driver_forgot(run)
        return kept
