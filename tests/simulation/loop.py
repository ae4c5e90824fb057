"""An event loop whose clock jumps to the next timer, and whose processes can be paused."""

import asyncio
import collections
import contextvars
import gc
import itertools
import random

PROCESS = contextvars.ContextVar("process", default=None)


class Process:
    """Everything that runs in one context. Once it is dead, the fakes no longer listen to it."""

    def __init__(self, name):
        self.name = name
        self.dead = False
        self.paused = False
        self.held = []
        self.tasks = {}
        self.sockets = {}
        self.context = contextvars.copy_context()
        self.context.run(PROCESS.set, self)

    def spawn(self, coroutine):
        task = asyncio.get_running_loop().create_task(coroutine, context=self.context.copy())
        self.tasks[task] = None
        task.add_done_callback(self.tasks.pop)
        return task

    def resume(self):
        self.paused = False
        held, self.held = self.held, []
        asyncio.get_running_loop()._ready.extend(held)

    def kill(self):
        self.dead = True
        self.resume()
        for task in list(self.tasks):
            task.cancel()
        for socket in list(self.sockets):
            socket.abort()


_serials = itertools.count()


class _Task(asyncio.Task):
    """Hashed by age, so that a set of tasks is walked in the same order in every run."""

    def __new__(cls, *args, **kwargs):
        task = super().__new__(cls)
        task.serial = next(_serials)
        return task

    def __hash__(self):
        return self.serial


class _Ready(collections.deque):
    """The loop's queue of callbacks. Those of a paused process are put aside when they come up."""

    def popleft(self):
        handle = super().popleft()
        process = handle._context.get(PROCESS)
        if process is None or not process.paused:
            return handle
        process.held.append(handle)
        return asyncio.Handle(lambda: None, (), handle._loop)


class SimulatedLoop(asyncio.BaseEventLoop):
    def __init__(self, seed):
        super().__init__()
        self.random = random.Random(seed)
        self.errors = []
        self.in_flight = set()
        self._now = 0.0
        self._selector = self
        self._ready = _Ready()
        self.set_task_factory(lambda loop, coroutine, **kw: _Task(coroutine, loop=loop, **kw))
        self.set_exception_handler(lambda _, context: self.errors.append(context))

    def time(self):
        return self._now

    def select(self, timeout):
        if timeout is None:
            raise RuntimeError("every task is waiting for another")
        self._now += timeout
        return []

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass

    def run_in_executor(self, executor, work):
        """The work happens at once at some later moment, and its result is seen later still."""
        result = self.create_future()

        def run():
            try:
                finish = result.set_result, work()
            except Exception as error:
                finish = result.set_exception, error
            self.call_later(self.random.expovariate(2000), *finish)

        self.call_later(self.random.expovariate(2000), run)
        return result


def simulate(scenario, seed=0):
    """Runs `await scenario()` in simulated time. A failure names its seed."""
    global _serials
    _serials = itertools.count()
    random.seed(seed)
    loop = SimulatedLoop(seed)
    try:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            result = runner.run(scenario())
        gc.collect(1)
        assert not loop.errors, loop.errors
    except BaseException as error:
        error.add_note(f"seed {seed}, at {loop.time():.3f} s")
        raise
    return result
