"""The calls that create, change and delete leaderboards, and that record their imports."""

from collections.abc import Callable

from google.protobuf.empty_pb2 import Empty

from rankband.admin.messages import definition_message
from rankband.errors import InvalidArgument, quoted
from rankband.model.checks import encode_text
from rankband.model.definition import Definition
from rankband.model.times import SECOND_US, moment_text, to_us
from rankband.transport import from_message, to_message
from rankband_coordinator.catalog import imports, leaderboards, seasons
from rankband_coordinator.catalog.barrier import logged_everywhere
from rankband_coordinator.metadata import records
from rankband_coordinator.metadata.cache import Decide
from rankband_coordinator.metadata.import_records import Imports
from rankband_coordinator.metadata.state import ClusterState
from rankband_coordinator.metadata.store import Transaction
from rankband_node.api.public import definitions, responses
from rankband_node.auth.caller import by_caller
from rankband_node.auth.token_scope import by_definition, by_name
from rankband_node.host import Host
from rankband_node.rpc import requests
from rankband_node.rpc.attempts import current_call
from rankband_node.rpc.routes import rpc
from rankband_protos.internal import imports_pb2, methods
from rankband_protos.v1 import leaderboard_pb2 as pb
from rankband_protos.v1 import methods as v1
from rankband_protos.v1 import signing_pb2


class LeaderboardService:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._metadata = host.metadata

    @rpc(v1.CREATE_LEADERBOARD, "admin", by_definition, time="stores")
    async def create(self, request: pb.CreateLeaderboardRequest) -> pb.CreateLeaderboardResponse:
        name = current_call().redefined = request.definition.name
        wanted = Definition.of(name, definitions.create_options(request.definition))
        await self._metadata.mapped()
        state = await self._metadata.change(
            records.CATALOG, lambda state: leaderboards.create(state, wanted, self._host.clock())
        )
        created = leaderboards.find(state, name)
        return pb.CreateLeaderboardResponse(definition=definition_message(created))

    @rpc(v1.UPDATE_LEADERBOARD, "admin", by_name, time="stores")
    async def update(self, request: pb.UpdateLeaderboardRequest) -> pb.UpdateLeaderboardResponse:
        name, options = request.leaderboard, definitions.update_options(request)
        await self._host.capacity.make_room()
        before_us = self._host.clock()
        updated = await self._redefine(
            name, lambda state: leaderboards.update(state, name, options, self._host.clock())
        )
        if removed := [*request.remove_windows, *request.remove_scopes]:
            names = ", ".join(map(quoted, removed))
            await self._note_loss(f"removed the boards of {names} from {quoted(name)}", before_us)
        return pb.UpdateLeaderboardResponse(definition=definition_message(updated))

    @rpc(v1.END_SEASON, "admin", by_name, time="stores")
    async def end_season(self, request: pb.EndSeasonRequest) -> pb.EndSeasonResponse:
        name, period, clock = request.leaderboard, request.period, self._host.clock
        if not period:
            raise InvalidArgument('period is required; the first season is "1"')
        at_us = to_us(requests.instant(request.at, "at")) if request.HasField("at") else None
        changed = await self._redefine(
            name, lambda state: seasons.end_season(state, name, period, at_us, clock())
        )
        season = changed.schedule.named(changed.schedule.window_named("season"), period)
        return pb.EndSeasonResponse(period=responses.period(changed.schedule.describe(season)))

    @rpc(v1.DELETE_LEADERBOARD, "admin", by_name)
    async def delete(self, request: pb.DeleteLeaderboardRequest) -> pb.DeleteLeaderboardResponse:
        call = current_call()

        async def find() -> int:
            return (await self._current(request.leaderboard))[1].id

        def decide(state: ClusterState) -> Transaction | None:
            found = state.catalog.by_name.get(request.leaderboard)
            return leaderboards.delete(state, doomed) if found and found.id == doomed else None

        # Going by the id keeps a retry from deleting a new leaderboard of the same name.
        doomed, call.redefined = await call.once(int, find), request.leaderboard
        await self._host.capacity.make_room()
        before_us = self._host.clock()
        if decide(await self._metadata.current(records.CATALOG)):
            await self._metadata.change(records.CATALOG, decide)
            await self._note_loss(f"deleted leaderboard {quoted(request.leaderboard)}", before_us)
        return pb.DeleteLeaderboardResponse()

    @rpc(v1.ADD_SIGNING_KEY, "admin", by_name)
    async def add_key(
        self, request: signing_pb2.AddSigningKeyRequest
    ) -> signing_pb2.AddSigningKeyResponse:
        name, key = request.leaderboard, (request.key_id, request.secret)
        await self._redefine(name, lambda state: leaderboards.change_keys(state, name, key, None))
        return signing_pb2.AddSigningKeyResponse(key_ids=await self._key_ids(name))

    @rpc(v1.REMOVE_SIGNING_KEY, "admin", by_name)
    async def remove_key(
        self, request: signing_pb2.RemoveSigningKeyRequest
    ) -> signing_pb2.RemoveSigningKeyResponse:
        name, key_id = request.leaderboard, encode_text(request.key_id, "a key's id").decode()
        await self._redefine(name, lambda s: leaderboards.change_keys(s, name, None, key_id))
        return signing_pb2.RemoveSigningKeyResponse(key_ids=await self._key_ids(name))

    @rpc(v1.LIST_SIGNING_KEYS, "admin", by_name)
    async def list_keys(
        self, request: signing_pb2.ListSigningKeysRequest
    ) -> signing_pb2.ListSigningKeysResponse:
        return signing_pb2.ListSigningKeysResponse(key_ids=await self._key_ids(request.leaderboard))

    @rpc(methods.START_IMPORT, "admin", by_name, time="stores")
    async def start_import(self, request: imports_pb2.StartImportRequest) -> imports_pb2.Plan:
        run, plan = from_message(imports.Start, request.start), imports.Plan()

        def start(known: Imports, definition: Definition) -> Imports:
            nonlocal plan
            known, plan = imports.start(known, definition, run)
            return known

        await self._change_imports(request.leaderboard, start)
        return to_message(imports_pb2.Plan, plan)

    @rpc(methods.END_IMPORT, "admin", by_name, time="stores")
    async def end_import(self, request: imports_pb2.EndImportRequest) -> Empty:
        run = from_message(imports.End, request.end)
        await self._change_imports(request.leaderboard, lambda known, d: imports.end(known, d, run))
        return Empty()

    async def _note_loss(self, what: str, before_us: int) -> None:
        """With a moment for `restore --until` that is early enough by every node's time."""
        moment = moment_text(before_us - SECOND_US // 5)
        await self._host.note(by_caller(f"{what}, just after {moment}"))

    async def _current(self, name: str) -> tuple[ClusterState, Definition]:
        state = await self._metadata.current(records.CATALOG)
        return state, leaderboards.find(state, name)

    async def _redefine(self, name: str, decide: Decide) -> Definition:
        """Returns when every partition has logged the new definition."""
        call, router = current_call(), self._host.session.router
        changed = leaderboards.find(await self._metadata.change(records.CATALOG, decide), name)
        await logged_everywhere(router, changed.revision)
        call.redefined, call.cut = name, router.known.token
        return changed

    async def _key_ids(self, name: str) -> list[str]:
        state, definition = await self._current(name)
        return sorted(state.secrets_of(definition.id))

    async def _change_imports(
        self, name: str, change: Callable[[Imports, Definition], Imports]
    ) -> None:
        def decide(state: ClusterState) -> Transaction | None:
            found = leaderboards.find(state, name)
            changed = change(state.imports_of(found.id), found)
            return imports.store(state, found, changed, self._host.clock())

        await self._metadata.change(imports.key_of((await self._current(name))[1].id), decide)
