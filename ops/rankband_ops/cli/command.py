"""Declaring a command, and the flags that every command that calls a cluster takes."""

import contextlib
import inspect
import json
import re
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand

from rankband_ops.cli.display import Display
from rankband_ops.cli.options import DEFAULT_ADDRESS, BoardChoice, flag, option
from rankband_ops.cli.output import Rows, print_table, printable

if TYPE_CHECKING:
    import rankband

Function = TypeVar("Function", bound=Callable[..., None])

_NEGATIVE_NUMBER = re.compile(r"-[0-9.][0-9.:eE+-]*")


def command(words: str) -> Callable[[Function], Function]:
    """Makes a function the command that is typed as `rankband WORDS`."""

    def mark(function: Any) -> Any:
        function.command_words = words.split()
        return function

    return mark


def with_groups_expanded(function: Callable[..., None]) -> Callable[..., None]:
    """For Typer, which has no groups of options. A parameter that is a dataclass is one."""
    own = inspect.signature(function).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    parameters = [p for p in own if p.name not in groups]
    for group in reversed(groups.values()):
        parameters += inspect.signature(group).parameters.values()

    @wraps(function)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{each.name: values.pop(each.name) for each in fields(group)})
        function(**values)

    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run


class TakesNegativeNumbers(TyperCommand):
    """A command for which -5 is an argument, while a misspelled option is still an error."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        masked = ["0" if _NEGATIVE_NUMBER.fullmatch(each) else each for each in args]
        self.make_parser(ctx).parse_args(masked)
        ctx.ignore_unknown_options = True
        return super().parse_args(ctx, args)


def _inherited(context: typer.Context, parameter: typer.CallbackParam, value: object) -> object:
    """A flag that comes before the command is the default of the command's own."""
    source = context.get_parameter_source(name := parameter.name or "")
    is_given = source and source.name == "COMMANDLINE"
    return value if is_given else context.find_root().params.get(name, value)


INHERITED: dict[str, Any] = {"callback": _inherited}
Address = Annotated[
    str,
    option("HOST:PORT[,...]", "Any node of the cluster.", envvar="RANKBAND_ADDRESS", **INHERITED),
]
Json = Annotated[bool, flag("--json", "Print JSON.", envvar="RANKBAND_JSON", **INHERITED)]
Ca = Annotated[
    str | None,
    option("FILE|public", "Use TLS, and trust this CA. Or set RANKBAND_CA.", **INHERITED),
]


@dataclass(frozen=True)
class Cli:
    """The cluster that a command calls, and how it prints. The library reads its own variables."""

    address: Address = DEFAULT_ADDRESS
    as_json: Json = False
    token_file: Annotated[
        str | None,
        option(
            "FILE", "Holds the token. Or set RANKBAND_TOKEN or RANKBAND_TOKEN_FILE.", **INHERITED
        ),
    ] = None
    ca: Ca = None
    insecure: Annotated[
        bool, flag("--insecure", "Send the token even without TLS.", **INHERITED)
    ] = False

    def arguments(self) -> dict[str, Any]:
        """The arguments of `rankband.connect`."""
        from rankband.transport import tls_named

        tls = None if self.ca is None else tls_named(self.ca)
        return {
            "address": self.address,
            "token_file": self.token_file or None,
            "tls": tls,
            "insecure": self.insecure or None,
        }

    def connect(self) -> "rankband.Client":
        import rankband

        return rankband.connect(**self.arguments())

    def connect_aio(self) -> "rankband.aio.Client":
        import rankband

        return rankband.aio.connect(**self.arguments())

    @contextlib.contextmanager
    def cluster(self) -> Iterator["rankband.Cluster"]:
        with self.connect() as client:
            yield client.cluster()

    @contextlib.contextmanager
    def leaderboard(self, name: str) -> Iterator["rankband.Leaderboard"]:
        with self.connect() as client:
            yield client.leaderboard(name)

    @contextlib.contextmanager
    def displaying(self, name: str) -> Iterator[tuple["rankband.Leaderboard", Display]]:
        with self.connect() as client:
            yield client.leaderboard(name), self._display(client, name)

    @contextlib.contextmanager
    def board(self, name: str, choice: BoardChoice) -> Iterator[tuple["rankband.Board", Display]]:
        arguments = choice.arguments()
        with self.connect() as client:
            yield client.leaderboard(name).board(**arguments), self._display(client, name)

    def _display(self, client: "rankband.Client", name: str) -> Display:
        return Display(client, client.leaderboard(name).definition(), self.as_json)

    def print(self, value: object, sentence: str) -> None:
        print(json.dumps(value) if self.as_json else printable(sentence))

    def print_list(self, value: object, rows: Rows, if_empty: str = "", *numbers: str) -> None:
        """Prints `value` as JSON, or else `rows` as a table whose `numbers` are aligned right."""
        if rows and not self.as_json:
            print_table(rows, numbers)
        else:
            self.print(value, if_empty)


@contextlib.contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C, SIGTERM or a closed terminal ends the block quietly. Later ones let it clean up."""
    stopping = False

    def stop(*_: object) -> None:
        nonlocal stopping
        if not stopping:
            stopping = True
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup has SIGHUP ignored.
        signal.signal(signal.SIGHUP, stop)
    with contextlib.suppress(KeyboardInterrupt):
        yield
