import asyncio
import random

from tests.chaos.run import each_fault_once, run


def test_promises_hold_through_each_fault(tmp_path):
    seed = random.randrange(10**6)
    print(f"Seed {seed}")
    asyncio.run(run(tmp_path, each_fault_once(random.Random(seed)), seed))
