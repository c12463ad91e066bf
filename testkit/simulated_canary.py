"""Seeded canaries with feedback that comes hours later, and with guards, watched at 200 looks."""

from dataclasses import dataclass, replace
from zlib import crc32

import numpy as np

from spantrial_evalrules.compare import Options
from spantrial_evalrules.compare.guards import check_guards
from spantrial_evalrules.compare.matching import match
from spantrial_evalrules.compare.series import all_rule_series
from spantrial_evalrules.compare.significance import assess
from spantrial_evalrules.stats.decision import EXIT_CODES
from spantrial_evalrules.verdict import DELAY
from testkit.run_tables import rule, run

HOUR, DAY = 3_600, 86_400
LOOKS = 200
RAMP = (0.05, 0.25, 0.5)


@dataclass(frozen=True)
class Canary:
    """Traffic over as many days as `shares` has entries. The split is by user."""

    name: str
    shares: tuple[float, ...] = RAMP  # B's, each day
    per_day: int = 8_000
    sessions_a_user: float = 1.5
    # Feedback
    rate: float = 0.9  # of sessions that go well
    answering: float = 0.1  # the share of users who give any
    hours: tuple[float, float] = (2, 2)  # the median delay of good news and of bad
    events: bool = False  # only bad news is sent, and a session without any passes
    within_hours: float = 0
    # A guard, in place of feedback
    guard: str = ""
    spread: float = 0.6  # of the measure's logarithm
    slow_share: float = 0  # of traces that take ten times as long
    hourly_sd: float = 0  # of a random factor for each hour, as `daily_sd` is for each day
    daily_sd: float = 0
    threshold: float = 0.08
    large: float = 0.2  # the true change for which power is measured

    @property
    def limit(self):
        """The true change at which a pass is wrong."""
        return float(self.guard.partition("+")[2].rstrip("%pt")) / 100 if self.guard else self.threshold


class Simulation:
    """A canary whose B is worse by `change`: points of pass rate or of errors, or a factor less 1."""

    def __init__(self, canary, change, rng):
        self.canary, days = canary, len(canary.shares)
        self.start = np.sort(rng.uniform(0, days * DAY, days * canary.per_day))
        count, day = len(self.start), (self.start // DAY).astype(int)
        users = round(count / canary.sessions_a_user)
        activity = rng.lognormal(0, 0.8, users)
        user = rng.choice(users, count, p=activity / activity.sum())
        self.user, self.is_b = user + 1, rng.random(users)[user] < np.array(canary.shares)[day]

        luck = np.where(rng.random(count) < 0.5, rng.random(users)[user], rng.random(count))
        self.good = luck < canary.rate - change * self.is_b
        self.delay = HOUR * np.where(self.good, *canary.hours) * rng.lognormal(0, 0.8, count)
        self.sent = (rng.random(users)[user] < canary.answering) & ~(canary.events & self.good)
        if canary.within_hours:
            self.sent &= self.delay <= canary.within_hours * HOUR

        noise = np.sqrt(0.7) * rng.normal(size=count) + np.sqrt(0.3) * rng.normal(size=users)[user]
        periods = rng.normal(0, canary.hourly_sd, days * 24)[(self.start // HOUR).astype(int)]
        periods += rng.normal(0, canary.daily_sd, days)[day]
        slow = np.where(rng.random(count) < canary.slow_share, 10, 1)
        self.measure = 1000 * np.exp(canary.spread * noise + periods) * slow * (1 + change * self.is_b)

    def times(self):
        return np.linspace(self.start[self.is_b.argmax()], len(self.canary.shares) * DAY, LOOKS + 1)[1:]

    def tables(self, now):
        """A monitor's two buckets as they stand at `now`."""
        begun = np.searchsorted(self.start, now)
        return (self._table(np.flatnonzero(self.is_b[:begun] == is_b), now) for is_b in (False, True))

    def _table(self, rows, now):
        canary, start, delay = self.canary, self.start[rows], self.delay[rows]
        columns = {"trace": rows, "user": self.user[rows], "start": start, "declared": rows < 0, "live": True}
        if canary.guard:
            measures = dict.fromkeys(["duration", "cost"], self.measure[rows])
            crashed = ~self.good[rows] & canary.guard.startswith("error")
            return run(rows, measures=measures, crashed=crashed, **columns)
        come = self.sent[rows] & (start + delay <= now)
        values = np.where(come, self.good[rows], 1 if canary.events else np.nan)
        within = canary.within_hours * HOUR
        young = start > now - within
        delays = {DELAY: np.where(come & ~young, delay, np.nan)}
        config = {"score": "feedback", "within": within}
        column = rule(np.where(young, np.nan, values), kind="score", config=config, metrics=delays)
        return run(rows, column, scored_at=now, **columns)

    def look(self, now, allow_for_delay=True):
        """Its exit code, whether B was called better, and the standard errors to another verdict."""
        a, b = self.tables(now)
        if not allow_for_delay:
            a, b = replace(a, scored_at=None), replace(b, scored_at=None)
        matched = match(a, b)
        if self.canary.guard:
            [guard] = check_guards(matched, Options(guards=[self.canary.guard]))
            ends = np.array([guard.ci_lower, guard.ci_upper])
            gap = np.abs(ends - guard.limit).min() / (np.ptp(ends) / 6 or np.nan)
            return {"held": 0, "broken": 1, "undecided": 2}[guard.status], False, gap
        options = Options(threshold=self.canary.threshold)
        test = assess(matched, all_rule_series(matched, options), options)[0].significance
        ends = np.array([test.ci_lower, test.ci_upper, test.ci_lower + options.threshold])
        gap = np.abs(ends).min() / ((test.ci_upper - test.ci_lower) / 6)
        return EXIT_CODES[test.verdict], test.verdict == "improvement", gap

    def watch(self, every_look=False, **how):
        """The exit codes at any look, and "better". Looks far from a change of verdict are skipped."""
        found, look, times = set(), 0, self.times()
        while look < LOOKS:
            exit_code, better, gap = self.look(times[look], **how)
            found |= {exit_code, "better"} if better else {exit_code}
            skipped = 0 if every_look or np.isnan(gap) else int((look + 1) * min((gap / 4) ** 2, 0.2))
            look = min(look + 1 + skipped, LOOKS - 1) if look < LOOKS - 1 else LOOKS
        return found


def simulations(canary, change, count):
    rng = np.random.default_rng(crc32(f"{canary.name} {change}".encode()))
    return (Simulation(canary, change, rng) for _ in range(count))


AFTER = (0, 0, 1)
EVENTS = {"per_day": 2_500, "answering": 1, "hours": (4, 4), "events": True, "threshold": 0.05, "large": 0.1}
FEEDBACK = [
    Canary("ramp, 10% answer after 2 hours"),
    Canary("ramp, 10% answer, bad news after 6 hours and good at once", hours=(0.2, 6)),
    Canary("2 days then 1, the same", AFTER, hours=(0.2, 6)),
    Canary("50% from the first hour, the same", (0.5, 0.5), hours=(0.2, 6)),
    Canary("ramp, only bad news, after 4 hours", **EVENTS),
    Canary("2 days then 1, the same events", AFTER, **EVENTS),
    Canary("ramp, the same events, within 24 hours", (*RAMP, 0.5), within_hours=24, **EVENTS),
]
GUARDS = [
    Canary("p95<=+15%, ramp", per_day=3_000, guard="p95<=+15%", large=0.5),
    Canary("p95<=+15%, 4% are ten times slower", per_day=3_000, guard="p95<=+15%", slow_share=0.04, large=2),
    Canary("p95<=+15%, hours differ by 30%", per_day=3_000, guard="p95<=+15%", hourly_sd=0.3, large=0.5),
    Canary(
        "p95<=+15%, days differ by 10%, 8 then 1",
        (0,) * 8 + (1,),
        1_000,
        guard="p95<=+15%",
        daily_sd=0.1,
        large=1,
    ),
    Canary("p50<=+15%, ramp", per_day=1_000, guard="p50<=+15%", large=0.5),
    Canary("p99<=+30%, ramp", per_day=3_000, guard="p99<=+30%", large=1.5),
    Canary("cost<=+10%, ramp", per_day=2_000, guard="cost<=+10%", large=0.3),
    Canary("cost<=+10%, a long tail", per_day=2_000, guard="cost<=+10%", spread=1.4, large=1),
    Canary("error_rate<=+1pt, from 1%", per_day=3_000, guard="error_rate<=+1pt", rate=0.99, large=0.04),
]
