"""What a key remembers of its series beside their forecasters, and the batch of scrapes that it judges."""

from stream_ocsvm.engine.runtime.lowering import opener
from stream_ocsvm.engine.runtime.structs import Array, Struct, array, integer, number

# How a number is watched: as it is, by its rise a second, by its rise a count, or as its readings turn out.
GAUGE, COUNTER, MEAN, UNTYPED = range(4)
VALUE, KIND, COUNT, START, TIME, READING = range(6)  # the parts of a reading, and how many they are
BLAMELESS, BLAMED, BLAMED_BEFORE = range(3)  # the last for a fault that still holds, but that a newer one has replaced
GOES_ON, GONE, SUPERSEDED = range(3)  # what becomes of an open incident just before a scrape
LATEST, EXPECTED = range(2)  # the first parts of a band; the ends of the usual range follow
NO_UNIT, TIME_SHARE, BYTES, UNITS = range(4)
HABITUAL, TOLERATED, SMALL, BRIEF, YOUNG = range(5)  # why a move weighs less than its surprise
HEAVIEST = 8  # moves that count in a scrape


class Roster(Struct):
    """Each series has a slot in every array. Times are on the key's clock, except those of readings."""

    room: int = integer()
    forecasters: int = integer()
    is_warm: int = integer()
    is_gone: int = integer()  # its latest scrape was empty
    latest_time: float = number()
    late_run: int = integer()
    clock: float = number()  # seconds, and it only moves forward
    caution: float = number()  # the logarithm of the factor by which frequent faults lessen a new move's weight

    # The fault under way.
    has_fault: int = integer()
    leader: int = integer()  # the slot that led the latest alert
    quiet: float = number()  # seconds since that alert,
    quiet_scrapes: int = integer()  # and scrapes
    spread_at: float = number()  # when it last took in series that were enough for an alert by themselves,
    since_spread: int = integer()  # and the scrapes since

    reading: Array = array("f8", "room", READING)  # the latest
    rises: Array = array("i8", "room")  # of an untyped series, in a row from its start; -1 once it is a gauge
    born_at: Array = array("f8", "room")
    heard_at: Array = array("f8", "room")
    gap: Array = array("f8", "room")  # between its last two readings
    seen: Array = array("i8", "room")

    # A series has no forecaster until its value first changes.
    forecaster: Array = array("i8", "room")  # its place among the key's, or -1
    constant: Array = array("f8", "room", 4)  # the one value so far, how often it came, and its first and last time

    latest: Array = array("f8", "room", 4)  # its value, the value expected, and the ends of the usual range
    liveliness: Array = array("f8", "room")  # the share of its values that are no repeat
    has_fallen: Array = array("i8", "room")
    trial: Array = array("i8", "room")  # values for which an heir may yet differ from its kin, plus one; or 0

    outside: Array = array("i8", "room")  # values in a row that are out of the usual range

    # A move is a run of such values that matter.
    run: Array = array("i8", "room")
    calm: Array = array("i8", "room")  # values since the last of those
    moved_at: Array = array("f8", "room")
    peak: Array = array("f8", "room")  # the move's greatest weight
    habit: Array = array("f8", "room")  # the weight that its moves have lately reached
    habit_at: Array = array("f8", "room")
    blame: Array = array("i8", "room")

    # From the name and the settings. A tolerance is NaN where they give none.
    unit: Array = array("i8", "room", saved=False)
    tolerance: Array = array("f8", "room", saved=False)
    tolerated_share: Array = array("f8", "room", saved=False)
    harmless_sign: Array = array("f8", "room", saved=False)


class ScrapeJob(Struct):
    room: int = integer()
    scrape_room: int = integer()
    count: int = integer()  # of scrapes
    is_frozen: int = integer()
    warmup: int = integer()
    pace: float = number()  # seconds between scrapes that have no time
    close_seconds: float = number()  # a fault is over after so many without an alert,
    close_scrapes: float = number()  # or so many
    threshold: float = number()
    faults_a_day: float = number()  # more than these make a key cautious

    # Of the scrape at hand.
    interval: float = number()
    heaviest: Array = array("f8", 3, HEAVIEST)
    largest: Array = array("f8", UNITS)  # of the values expected

    # By scrape.
    rosters: Array = array("i8", "scrape_room")  # addresses
    ends: Array = array("i8", "scrape_room")  # of its samples
    times: Array = array("f8", "scrape_room")
    score: Array = array("f8", "scrape_room")
    excess: Array = array("f8", "scrape_room")  # NaN while no series is warm
    whole_excess: Array = array("f8", "scrape_room")  # if nothing had lessened the weights,
    hindrance: Array = array("i8", "scrape_room")  # and what lessened the heaviest
    ending: Array = array("i8", "scrape_room")
    has_adapted: Array = array("i8", "scrape_room")

    # By sample.
    slots: Array = array("i8", "room")
    readings: Array = array("f8", "room", READING)
    forecaster: Array = array("i8", "room")  # -1 if it needs none
    is_first_change: Array = array("i8", "room")
    constant: Array = array("f8", "room", 4)  # as in the roster, just before that
    is_afresh: Array = array("i8", "room")  # all that was learned of its series is void
    bands: Array = array("f8", "room", 4)  # as `Roster.latest`
    surprise: Array = array("f8", "room")
    oddness: Array = array("f8", "room")
    error: Array = array("f8", "room")  # in its own units: of its value, or of its movement if that is what is odd
    is_movement: Array = array("i8", "room")
    has_adopted: Array = array("i8", "room")
    weight: Array = array("f8", "room")  # its part in the scrape's verdict


open_roster, open_job = opener(Roster), opener(ScrapeJob)
