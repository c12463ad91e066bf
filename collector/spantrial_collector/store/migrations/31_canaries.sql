alter table run_traces add column score_batch bigint; -- the trace's, when it entered the run
alter table run_traces add column split_name varchar;
alter table run_traces add column split_key ubigint;

alter table stored_monitors add column guards varchar[] default [];
alter table stored_monitors add column score_batch bigint default 0; -- scores have been heeded up to here
alter table stored_monitors add column aged_to double; -- sessions that were old enough by this Unix time have been scored

alter table monitor_alerts add column event varchar default 'regression';
