"""The result of a comparison, which prints as its report."""

from dataclasses import dataclass

from spantrial_evalrules.report.printing import PrintsAsReport
from spantrial_evalrules.report.results import Findings


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison(PrintsAsReport, Findings):
    """Run B against run A. Print it for the report. A figure that does not exist is NaN.

    Attributes:
        metric: What was compared, with its `direction`, `threshold` and `confidence`.
        design: "paired" or "unpaired".
        trials: Whether the runs are of a suite, and not of traffic.
        a: The baseline's evidence, as `b` is the candidate's.
        coverage: How their traces pair up.
        per_rule: Each rule's rates and test. In a suite with several graders, the first is all together.
        verdict: Over rules and guards. `exit_code` is 0 for no regression, 1 for one, 2 for cannot tell.
        what_changed: The sections of the spec that differ. `spec_changes` has each field.
        flips: Pairs judged differently: `flips_regressed`, then `flips_fixed`, in `flip_groups` by rule.
        measures: Duration, tokens, cost and error rate, which do not affect the verdict.
        guards: Each guard, held, broken or undecided. A broken one makes the verdict a regression.
        rises: Cost and p95 duration, where they have no guard and clearly rose by over 25%.
        split: If `st.split` randomised the traffic, its shares as stated and as seen.
        notes: What to bear in mind.
        worse_groups: Of stored runs, kinds of request that got worse, whatever the total did. They are
            searched for when first read, and do not affect the verdict.
        by: What the segments are.
        drift: Of live runs, "better", "worse", "no worse" or "wait".
        sessions_needed: More sessions of B that would decide it; of both, if `sessions_needed_of_each`.
        rule_name: The rule that decided the verdict. All the fields below are about it.
        delta: Its change, positive if better, from `ci_lower` to `ci_upper`. `raw_delta` is plain B minus A.
        p_value: With `p_value_exact` and `significant`, as in its `significance`.
        readings: Significance, size and interval, in words.
        half_width: Of the interval. `tasks_for_threshold` tasks would narrow it to the threshold.
        per_task: Each task's move, largest first. `tasks_moved` of them are not 0.
        tasks_changed: Tasks that changed beyond their own noise.
        recheck: Tasks to run `recheck_num_runs` times more, with `recheck_tasks` and `task_p_values`.
        reliability: pass@k and pass^k.
        next_command: The command for that recheck.
    """
