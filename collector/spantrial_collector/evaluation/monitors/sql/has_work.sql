-- Whether a monitor has anything to take in, to admit or to score again.
select
    exists (from stored_traces where batch > {batch})
    or (not $paused and ({rescoring_due}))
    or (
        $next_due::timestamptz is not null and not $paused
        and (
            $next_due::timestamptz <= now()
            or exists (from signals where received_at > $looked_at::timestamptz and signal = 'session_ended')
        )
    ) as has_work
