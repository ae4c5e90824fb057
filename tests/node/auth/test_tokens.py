import queue
import re

import grpc
import msgspec
import pytest
from google.protobuf.empty_pb2 import Empty

import rankband
from rankband.model.boards import leaderboard_prefix
from rankband.model.keys import after_prefix
from rankband.transport import protocol
from rankband.transport.messages import reference, unpack_map
from rankband_protos.internal import client_pb2 as pb
from rankband_protos.internal import methods
from rankband_protos.internal.exchange_pb2 import Attempt, Frames
from rankband_protos.internal.moderation_pb2 import ModerateRequest
from rankband_protos.v1.leaderboard_pb2 import DeleteLeaderboardRequest
from rankband_protos.v1.moderation_pb2 import BanRequest
from tests.node.api.stub import Stub, refusal
from tests.ops.cli.running import InlineCommand


@pytest.fixture(scope="module")
def three(locked, files):
    """The names of three leaderboards with neighbouring keys. The first has two bands."""
    with files.connect(locked.address) as root:
        made = [root.create(each, scopes=["region"]) for each in ("west", "middle", "east")]
        for leaderboard in made:
            for score in range(5):
                leaderboard.submit(f"p{score}", score, scope={"region": "eu"})
        made[0].board().split(at_score=2)
        return [leaderboard.name for leaderboard in made]


def test_each_role_includes_those_below_it(locked, files, root, issue, name):
    root.create(name)
    with files.connect(locked.address, issue("submit").secret) as client:
        client.leaderboard(name).submit("ana", 1)
        assert client.leaderboard(name).board().rank("ana").rank == 1
        with pytest.raises(rankband.PermissionDenied, match="role submit, and this needs admin"):
            client.delete(name)
    with files.connect(locked.address, issue("read").secret) as client:
        assert client.leaderboard(name).board().count() == 1
        with pytest.raises(rankband.PermissionDenied, match="needs submit"):
            client.leaderboard(name).submit("bo", 2)
        (receipt,) = client.leaderboard(name).submit_many([rankband.Submit("bo", 2)])
        assert isinstance(receipt.error, rankband.PermissionDenied)


@pytest.mark.parametrize("name", ["west", "middle"])
def test_a_limited_token_has_full_use_of_its_own_leaderboard(locked, files, issue, three, name):
    token = issue("admin", name, f"{name}-new")
    with files.connect(locked.address, token.secret) as client:
        own = client.leaderboard(name)
        board = own.board()
        assert [entry.player for entry in board.top(9)] == ["p4", "p3", "p2", "p1", "p0"]
        assert (board.rank("p1").rank, board.rank("p1").total) == (4, 5)
        assert board.rank("p1", approximate=True).rank == 4
        assert [len(page) for page in board.scan(size=3)] == [3, 2]
        assert [info.total for info in own.boards()] == [5, 5]
        assert [standing.rank for standing in own.standings("p3")] == [2, 2]
        own.update(history="1d")
        client.create(f"{name}-new")
        client.delete(f"{name}-new")
        assert [definition.name for definition in client.leaderboards()] == [name]
        with pytest.raises(rankband.PermissionDenied, match="is limited to"):
            client.leaderboard("east").board().top(1)
    with files.channel(locked.address, token.secret) as channel:
        assert [each.name for each in Stub(channel).ListLeaderboards().definitions] == [name]


def test_raw_keys_cannot_leave_the_leaderboard(locked, files, root, issue, three):
    before, own, after = (root.leaderboard(each).definition() for each in three)
    name = own.name
    ref, start, token = reference(own), leaderboard_prefix(own.id), issue("admin", name)
    end, theirs = after_prefix(start), leaderboard_prefix(after.id) + b"\x01\x01"

    def count(probes, *walks, band=1):
        shared = {"bands": [band], "shares": [len(probes)], "cut": [0]}
        return pb.CountRequest(definition=ref, probes=probes, walks=walks, **shared)

    lookups = [
        pb.LookupRequest(definition=ref, board=board, players=b"p1", every_board=every)
        for board in (theirs, b"", start[:2])
        for every in (False, True)
    ]
    counts = [
        count([theirs]),
        count([leaderboard_prefix(before.id)]),
        count([start], pb.Walk(start=start, end=b"\xff", take=99)),
        count([start], pb.Walk(end=end, take=99)),
    ]
    outcomes = files.calls(
        locked.address,
        token.secret,
        *((m, request) for m in (methods.LOOKUP, methods.ARCHIVE_LOOKUP) for request in lookups),
        *((m, request) for m in (methods.COUNT, methods.ARCHIVE_COUNT) for request in counts),
        (methods.RANKS, pb.ReadRequest(definition=ref, board=theirs, players=b"p1", cut=[0])),
        (methods.PAGE, pb.ReadRequest(definition=ref, board=theirs, forth=9, cut=[0])),
        (methods.HISTOGRAM, pb.HistogramRequest(definition=ref, board=theirs)),
    )
    assert {type(outcome) for outcome in outcomes} == {rankband.PermissionDenied}

    doomed = DeleteLeaderboardRequest(leaderboard=name).SerializeToString()
    forged = Attempt(method="delete_leaderboard", request=doomed, call_id="0" * 12)
    forged.memo = msgspec.msgpack.encode(after.id)
    files.calls(locked.address, token.secret, (methods.PERFORM, forged))
    assert root.leaderboard(after.name).definition().id == after.id

    (shown,) = files.calls(locked.address, token.secret, (methods.MAP, Empty()))
    map = unpack_map(shown)
    assert max(len(band.start) for band in map.bands) == 3
    (band,) = map.bands_between(start, end)
    request = count([start, end], band=band.id)
    (reply,) = files.calls(locked.address, token.secret, (methods.COUNT, request))
    assert (reply.counts, reply.sizes) == ([0, 10], [10])

    board = start + b"\x01\x01"
    page = pb.ReadRequest(
        definition=ref, board=board, start=board, anchor=board, end=b"\xff", forth=99, cut=[0]
    )
    (outcome,) = files.calls(locked.address, token.secret, (methods.PAGE, page))
    assert "not within its board" in str(outcome)


def test_a_page_token_of_another_leaderboard_opens_nothing(locked, files, root, issue, three):
    theirs = root.leaderboard("east").board().top(1).next
    with files.channel(locked.address, issue("read", "middle").secret) as channel:
        line = refusal(Stub(channel).Page, board={"leaderboard": "middle"}, after=theirs)
    assert line == "INVALID_ARGUMENT: the page token belongs to another board"


def test_a_pinned_scan_of_another_leaderboard_cannot_be_borrowed(locked, files, root, issue, three):
    own, theirs = (reference(root.leaderboard(each).definition()) for each in three[1:])
    (shown,) = files.calls(locked.address, files.root, (methods.MAP, Empty()))
    band = unpack_map(shown).bands[-1].id

    def count(token, reference, retained):
        request = pb.CountRequest(
            definition=reference, bands=[band], shares=[0], cut=[0], view="scan", retained=retained
        )
        return files.calls(locked.address, token, (methods.COUNT, request))[0]

    assert count(files.root, theirs, False).sizes == count(files.root, theirs, True).sizes
    assert "start it again" in str(count(issue("read", "middle").secret, own, True))


def test_an_option_cannot_rename_a_leaderboard(locked, files, root, issue, name):
    root.create(name)
    with files.connect(locked.address, issue("admin", name).secret) as client:
        for options in ({"name": "theirs"}, {"id": 1}):
            with pytest.raises(rankband.InvalidArgument):
                client.leaderboard(name).update(**options)


def test_revoking_ends_every_open_stream(locked, files, root, issue, name):
    root.create(name).submit_many([rankband.Submit(f"{n:0120}", n) for n in range(3_000)])
    cut = root.leaderboard(name).board().top(1).cut
    token, board, idle = issue("admin"), {"leaderboard": name}, queue.Queue()
    with (
        files.channel(locked.address, token.secret) as channel,
        files.connect(locked.address, token.secret) as client,
    ):
        idle.put(Frames().SerializeToString())
        api = Stub(channel)
        streams = [
            channel.stream_stream(f"/{protocol.SERVICE}/Exchange")(
                iter(idle.get, None), timeout=20, metadata=[protocol.HEADER]
            ),
            api.WatchTop(board=board, timeout=20),
            api.WatchRank(board=board, player="ana", timeout=20),
            api.Scan(board=board, size=1, timeout=20),
        ]
        watcher = client.leaderboard(name).board().watch_top(1)
        for stream in (watcher, *streams):
            next(stream)
        streams.append(api.WatchFinals(leaderboard=name, timeout=20))
        streams.append(api.WatchEvents(after=cut, timeout=20))
        root.cluster().revoke_token(token.name)
        for stream in streams:
            with pytest.raises(grpc.RpcError) as ended:
                list(stream)
            assert ended.value.code() == grpc.StatusCode.UNAUTHENTICATED
        idle.put(None)
        with pytest.raises(rankband.Unauthenticated, match="revoked"):
            next(watcher)
        assert refusal(api.Top, board=board).startswith("UNAUTHENTICATED")


def test_a_secret_is_shown_once_and_a_name_is_used_once(root, issue):
    token, cluster = issue("read", "b", "a"), root.cluster()
    assert token.secret not in repr(token)
    assert rankband.TokenInfo(token.name, "read", ("a", "b"), token.created) in cluster.tokens()
    with pytest.raises(rankband.Conflict):
        cluster.create_token(token.name, "read")
    for name, role, some in (("root", "read", None), ("x", "node", None), ("x", "read", [])):
        with pytest.raises(rankband.InvalidArgument):
            cluster.create_token(name, role, leaderboards=some)
    with pytest.raises(rankband.NotFound) as error:
        cluster.revoke_token(token.secret)
    assert token.secret not in str(error.value)
    with pytest.raises(rankband.NotFound):
        cluster.revoke_token("root")


def test_the_public_api_manages_tokens(locked, files):
    with files.channel(locked.address, files.root) as channel:
        api = Stub(channel)
        made = api.CreateToken(name="site", role="ROLE_READ", leaderboards=["none"])
        assert made.token in api.ListTokens().tokens
        with files.connect(locked.address, made.secret) as client:
            assert client.leaderboards() == []
        api.RevokeToken(name="site")
        secret = api.CreateToken(name="support", role="ROLE_MODERATE").secret
        with files.channel(locked.address, secret) as other:
            assert "role moderate, and this needs admin" in refusal(Stub(other).ListTokens)
        assert made.token not in api.ListTokens().tokens


def test_the_command_takes_credentials_by_flag_or_environment(locked, files):
    bare = InlineCommand(RANKBAND_ADDRESS=locked.address)
    flags = ("--ca", files.ca, "--token-file", files.folder / "root.token")
    secret = bare.text("tokens", "create", "ci", "--role", "admin", *flags).strip()
    command = InlineCommand(
        RANKBAND_ADDRESS=locked.address, RANKBAND_CA=files.ca, RANKBAND_TOKEN=secret
    )
    command.text("tokens", "create", "help", "--role", "moderate")
    listing = command.text("tokens", "list")
    assert re.search(r"^help +moderate ", listing, re.MULTILINE)
    assert secret not in listing
    assert bare.text(*flags, "tokens", "revoke", "ci") == "revoked ci\n"
    assert "the token is not valid" in command.failure("list")


def test_only_a_node_can_act_under_another_name(locked, files, root, issue, name):
    arena, token = root.create(name), issue("admin")
    definition = arena.definition()
    order = ModerateRequest(definition=reference(definition), player="ana", action="ban", by="root")
    ban = BanRequest(leaderboard=name, player="bo").SerializeToString()
    attempt = Attempt(method="ban", request=ban, call_id="0" * 12, relayed_for="root")
    files.calls(locked.address, token.secret, (methods.MODERATE, order), (methods.PERFORM, attempt))
    assert [event.by for who in ("ana", "bo") for event in arena.history(who)] == [token.name] * 2


def test_an_import_skips_the_rules_and_so_needs_an_admin(
    locked, files, root, issue, name, tmp_path
):
    board = root.create(name, signed=True, rules={"none": "reject score > 0"}).board()
    (tmp_path / "scores.csv").write_text("who,points\nana,5\n")
    words = ("import", name, tmp_path / "scores.csv", "--player=who", "--score=points")
    place = {"RANKBAND_ADDRESS": locked.address, "RANKBAND_CA": files.ca}
    line = InlineCommand(**place, RANKBAND_TOKEN=issue("submit").secret).failure(
        *words, "--skip-bad-rows"
    )
    assert "an import skips the fair-play rules" in line
    assert line.endswith("has the role submit, and this needs admin")
    assert board.count() == 0
    InlineCommand(**place, RANKBAND_TOKEN=issue("admin", name).secret).text(*words)
    assert board.rank("ana").score == 5
