-- `labels` now has a row for each trace, rule and labeller. The name is empty where none was given.
alter table labels add column labeller varchar default '';

-- `label_draws` now has a row each time that a trace is handed to someone. One draw's rows are a round.
alter table label_draws add column labeller varchar default '';
alter table label_draws add column round varchar;
alter table label_draws add column place integer; -- in the round, from 1
alter table label_draws add column drawn_from integer; -- the run's number
alter table label_draws add column drawn_at timestamptz;
alter table label_draws add column held_until timestamptz; -- nobody else is handed the trace until then
alter table label_draws add column skipped boolean default false;
alter table label_draws add column note varchar default ''; -- written before there was an answer
