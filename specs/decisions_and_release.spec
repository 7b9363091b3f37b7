# Release beside decisions, loads and itself. heal_wait() in a transaction stands for a batch that
# the worker has not committed yet. A (*) marks a wait that is too short to be seen reliably.

setup {
    SET client_min_messages = error;
    SELECT heal_register('s', jsonb_build_object(
        'required', ARRAY['first_name'], 'additionalProperties', false,
        'properties', jsonb_build_object('first_name', true, 'last_name', true)));
    CREATE TABLE t (k int PRIMARY KEY, doc jsonb);
    SELECT heal_attach('t', 'doc', 's');
}
setup {
    INSERT INTO t VALUES (1, jsonb_build_object('x1', 'held')), (2, jsonb_build_object('x1', 'held'));
}
setup {
    SELECT mapping_id FROM heal_propose('s', jsonb_build_array(jsonb_build_object('from', '/x1', 'to', '/first_name')));
}
setup { SELECT heal_approve(1); }
teardown {
    SET client_min_messages = warning;
    DROP EXTENSION selfheal CASCADE;
    CREATE EXTENSION selfheal;
    DROP TABLE t;
}

session worker
step w_begin { BEGIN; }
step work { CALL heal_wait('s'); }
step w_try { CALL heal_wait('s', '200 ms'); }
step w_commit { COMMIT; }
step w_rollback { ROLLBACK; }
step rows { SELECT * FROM t ORDER BY k; }
step log { SELECT id, outcome FROM selfheal.repair_log ORDER BY id; }

session second_worker
step other_try { CALL heal_wait('s', '200 ms'); }
step other_work { CALL heal_wait('s'); }

session person
step p_begin { BEGIN; }
step revoke { SELECT row_key FROM heal_revoke(1); }
step alias { SELECT heal_add_alias('s', '/x2', '/first_name') > 0 AS added; }
step register { SELECT heal_register('s', jsonb_build_object('type', 'object'), breaking => true); }
step discard { SELECT heal_discard(1); }
step redo { SELECT row_key, status FROM heal_redo(1) ORDER BY id; }
step p_commit { COMMIT; }

session load
setup { SET client_min_messages = error; }
step l_begin { BEGIN; }
step l_new {
    INSERT INTO t VALUES (3, jsonb_build_object('x1', 'repaired')), (4, jsonb_build_object('x2', 'held'));
}
step l_upsert {
    INSERT INTO t VALUES (2, jsonb_build_object('first_name', 'later'))
    ON CONFLICT (k) DO UPDATE SET doc = excluded.doc;
}
step l_truncate { TRUNCATE t; }
step l_commit { COMMIT; }

# A revocation waits for the batch, and lists its rows. A load waits for neither.
permutation w_begin work revoke l_new w_commit
# No batch starts under a revocation.
permutation p_begin revoke w_try p_commit work rows

# What is decided during a batch that kept a row has that row tried again.
permutation l_new w_begin work alias w_commit work rows
permutation l_new w_begin work register w_commit work rows

# Exactly once, also when the first attempt rolls back.
permutation w_begin work other_try w_commit other_work rows log
permutation w_begin work other_try w_rollback other_work rows log

# A later row wins, whichever is written first.
permutation l_begin l_upsert w_try(*) rows l_commit work rows log
permutation w_begin work l_upsert w_commit rows log

# A row is released or discarded, never both.
permutation w_begin work discard w_commit log
permutation p_begin discard w_try p_commit work rows log

permutation l_begin l_truncate w_try l_commit work rows

# A redo leaves a row alone that a load has replaced meanwhile, now or when the record heals.
permutation work revoke l_begin l_upsert redo l_commit register work rows log
permutation work revoke register l_begin l_upsert redo l_commit rows
