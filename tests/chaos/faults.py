"""The faults. Each strikes a cluster at one of its nodes, lasts for some seconds and ends."""

import asyncio
import contextlib
import shutil

from tests.chaos.network import CLIENTS, ETCD


async def kill(cluster, node, seconds):
    node.kill()
    await asyncio.sleep(seconds)
    await node.start()


async def stop(cluster, node, seconds):
    await node.stop()
    await asyncio.sleep(seconds)
    await node.start()


async def pause(cluster, node, seconds):
    with node.frozen():
        await asyncio.sleep(seconds)


async def wipe(cluster, node, seconds):
    node.kill()
    shutil.rmtree(node.data)
    await asyncio.sleep(seconds)
    await node.start()


async def kill_all(cluster, _, seconds):
    for node in cluster.nodes:
        node.kill()
    await asyncio.sleep(seconds)
    await cluster.start_nodes()


@contextlib.contextmanager
def etcd_frozen(cluster):
    with contextlib.ExitStack() as stack:
        for member in cluster.etcd:
            stack.enter_context(member.frozen())
        yield


async def freeze_etcd(cluster, _, seconds):
    with etcd_frozen(cluster):
        await asyncio.sleep(seconds)


async def lose_etcd_member(cluster, node, seconds):
    member = cluster.etcd[cluster.nodes.index(node)]
    member.kill()
    await asyncio.sleep(seconds)
    member.start()


async def freeze_etcd_member_and_kill(cluster, node, seconds):
    """The others must fail over although a member that some of them watch has gone silent."""
    with cluster.etcd[cluster.nodes.index(node) - 1].frozen():
        await kill(cluster, node, seconds)


async def cut_from_everything(cluster, node, seconds):
    await _cut(cluster, node, [ETCD, CLIENTS, *_peers(cluster, node)], seconds)


async def cut_from_etcd(cluster, node, seconds):
    await _cut(cluster, node, [ETCD], seconds)


async def cut_from_peers(cluster, node, seconds):
    await _cut(cluster, node, _peers(cluster, node), seconds)


async def cut_from_one_peer(cluster, node, seconds):
    await _cut(cluster, node, _peers(cluster, node)[:1], seconds)


def _peers(cluster, node):
    return [peer.name for peer in cluster.nodes if peer is not node]


async def _cut(cluster, node, others, seconds):
    with cluster.network.cut(node.name, others):
        await asyncio.sleep(seconds)


CUTS = (cut_from_everything, cut_from_etcd, cut_from_peers, cut_from_one_peer)
OF_ONE_NODE = (kill, stop, pause, *CUTS)
OF_ETCD = (freeze_etcd, lose_etcd_member)
# P1 covers one disk, so a wipe needs a cluster that is otherwise well.
ALONE = (wipe, kill_all, freeze_etcd_member_and_kill)
ALL = (*OF_ONE_NODE, *OF_ETCD, *ALONE)
