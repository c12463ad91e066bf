-- Users whose turns were pruned from a session that is still stored, so that erasing them still reaches it.
create table former_users (user_id varchar not null, session_id varchar not null);
