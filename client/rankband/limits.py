"""Every limit that a caller can meet. docs/limits.md lists them for users."""

TEXT_BYTES = 128  # A player id, a match id, a scope's key or value, a leaderboard's name.
DATA_BYTES = 1024
DECIMALS = 18
SUBSCORES = 4
SCOPES = 16
SCOPE_KEYS = 8
LEADERBOARDS = 10_000
LEADERBOARD_IDS = 0xFFFFFE  # Ids take three bytes of every key and are never reused.
DURATION_DAYS = 3650  # Of `history`, `grace`, `retain` and `dump_every`.
WINDOWS = 8
SEASONS = 2_000
ATTEMPTS = 1_000_000_000
TIERS = 32
RULES = 16
RATE_SUBMITS = 100  # The most that a rate may allow in its time.
HELD_SUBMITS = 10_000  # Of one leaderboard, in each partition.
SIGNING_KEYS = 16
SECRET_CHARACTERS = 16, 256
REASON_BYTES = 512
ROLLBACK_PLAYERS = 1_000
ROLLBACKS = 100  # Kept for each leaderboard.
ERASURES = 10_000  # Erasures that have begun and not ended.
DISQUALIFICATIONS = 1_000  # Periods of one leaderboard, for one player.
REPRIEVE_SECONDS = 86_400  # From shortening `retain` or `history` until anything is destroyed.
SCRUB_SECONDS = 3_600  # After an erasure. It lets readers of the audit stream pass it first.
FUTURE_SECONDS = 300  # How far ahead of the node's clock a submit's time may be.

PAGE_ENTRIES = 10_000
READ_PLAYERS = 10_000  # Friends in one list; players that `ranks` reads at one cut.
SUBMIT_ROWS = 2_000  # Submits in one batch. `submit_many` sends as many batches as it needs.
BATCH_ENTRIES = 20_000  # A batch is made smaller if it could change more entries than this.
PERIODS_AGO = 1_000
LISTED = 1_000  # Periods or boards in one list.
PLAYER_BOARDS = 5_000  # The boards of one period that `standings` reads for a player.
CACHE_ROWS = 250_000  # Entries that a client keeps for reads with `max_age`.
WATCH_SECONDS = 0.05  # The shortest time between a watcher's reads.
WATCH_LOOKS = 5_000  # Reads a second, by all of a client's watchers together.
EXACT_RANKS = 1_000  # A rank that may be this good is never approximate.
TOKEN_CHARACTERS = 16_384  # A page token or a cut.
MESSAGE_BYTES = 64 * 2**20
EVENT_READERS = 256  # Streams of events whose place a node keeps. Others start again at a cursor.
DOCUMENT_BYTES = 16 * 2**20  # An administrative request.
DOCUMENT_VALUES = 250_000
KEY_BYTES = 2_048  # In a request. The longest key of an entry has about 1,200.
WALKS = 4_096  # The ranges of keys that one request takes from a band.
STREAMS = 10_000  # Of the client library, on one node.
STREAM_CALLS = 512  # Calls on one stream that have not been answered.
LINKS = 4_096  # Connections from other nodes, of which each makes two.
LINK_CALLS = 16_384  # Calls on one of them that have not been answered.
LINK_BYTES = 2 * MESSAGE_BYTES  # Bytes that wait to be written to one connection.
ARCHIVE_READS = 8  # Reads of archives that a node does at once,
ARCHIVE_WAITING = 32  # how many more may wait,
ARCHIVE_WAIT_SECONDS = 1.0  # and for how long.

ACCESS_TOKENS = 1_000
TOKEN_LEADERBOARDS = 100  # The names that one token is limited to.

DEFINITIONS_BYTES = 16 * 2**20  # The file of `apply`.
SETTINGS_BYTES = 65_536  # The file of `serve --config`.
MONITORING_REQUEST_BYTES = 8_192
MONITORING_CONNECTIONS = 64
MONITORING_SECONDS = 10.0  # For a request and its reply.

PARTITIONS = 1024
REPLICAS = 7
BANDS = 4_096  # No band is split once there are this many.
SPLIT_BANDS = 32

DEFAULT_TIMEOUT_SECONDS = 10.0
LONG_TIMEOUT_SECONDS = 3600.0  # For an operator's call that waits for data to move.
