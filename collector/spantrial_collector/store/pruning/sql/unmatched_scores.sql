-- Scores from before $1 that belong to no stored trace or session. They wait until the archive has them.
delete from stored_scores s
where received_at < $1::timestamptz
    and batch <= ({archived})
    and not exists (from score_matches m where m.score_id = s.score_id)
    and not exists (from stored_traces t where t.session_id = s.session_id)
